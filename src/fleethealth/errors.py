"""Errors that a person can act on. Each message names the cause and the fix, and is shown without a traceback."""


class FleetHealthError(Exception):
    """The work could not be done."""

    exit_status = 1


class InputError(FleetHealthError):
    """The call, a setting or a file is wrong."""

    exit_status = 2
