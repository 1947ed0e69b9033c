"""What ends a run, a controller or a step."""


class BrokenPromiseError(Exception):
    pass


class CrashError(Exception):
    """The controller dies. Its Ansible goes on."""


class KilledError(Exception):
    """The controller dies, and its Ansible with it."""


def promise(kept, what):
    if not kept:
        raise BrokenPromiseError(what)
