import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import click

from ansible_collections.fleethealth.gpu.plugins.module_utils.common.timed_patterns import PatternTimeout
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_lines import Classifier, Line
from fleethealth.cli.options import json_option
from fleethealth.errors import InputError
from fleethealth.logfiles.explanation import caveats, explain, hints
from fleethealth.logfiles.reader import LogReader
from fleethealth.text import printable

_LINE_KEYS = ("kind", "xid", "pid", "process", "interface", "gpu", "cause", "component")
_SIGNAL_KEYS = (*_LINE_KEYS, "count", "xids", "sxids", "demands_reboot", "severity", "consequence", "lines")


@contextmanager
def open_log(path: str) -> Iterator[BinaryIO]:
    if path == "-":
        yield sys.stdin.buffer
        return
    try:
        file = open(path, "rb")  # noqa: SIM115 (errors of the caller's block must not be taken for this file's)
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}") from error
    with file:
        yield file


def _site_classifier(inventory: tuple[str, ...], limit: str | None) -> Classifier:
    from fleethealth.control.ansible.inventory import AnsibleOptions, load_inventory

    loaded = load_inventory(AnsibleOptions(tuple(f"--inventory={path}" for path in inventory), limit))
    first, *others = (loaded.configuration.policy.hosts[name] for name in loaded.selected)
    if any((other.xid_classes, other.patterns) != (first.xid_classes, first.patterns) for other in others):
        raise InputError("the inventory's hosts differ in their Xid classes or patterns; choose one with --limit")
    return Classifier(first.xid_classes, first.patterns)


def _print_each_line(reader: LogReader, file: BinaryIO, as_json: bool) -> None:
    for judged in reader.each_line(file):
        line = judged or Line("none")
        fields = {key: getattr(line, key) for key in _LINE_KEYS}
        text = " ".join(f"{key}={value}" for key, value in fields.items() if value is not None)
        sys.stdout.write((json.dumps(fields) if as_json else printable(text)) + "\n")


def _print_incidents(reader: LogReader, file: BinaryIO, path: str, as_json: bool) -> None:
    report = reader.read(file)
    if not (report.has_kernel_lines or report.broken or report.user_space_faults):
        raise InputError(
            "it has no kernel log lines, so it says nothing about the machine; "
            "use the output of `sudo dmesg` or `sudo journalctl -k`"
        )
    for found in report.found:
        if as_json:
            fields = {key: getattr(found.incident, key) for key in _SIGNAL_KEYS}
            click.echo(json.dumps({**fields, "time": found.stamp, "host": found.host, "file": path}))
        else:
            click.echo("".join(f"{printable(line)}\n" for line in explain(found)))
    for hint in () if as_json else hints(report):
        click.echo(hint)


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@json_option
@click.option("--each-line", is_flag=True, help="Judge every line alone, and print one answer for each.")
@click.option("--trust-user-lines", is_flag=True, help="Count lines that user space wrote into the kernel log.")
@click.option("-i", "--inventory", multiple=True, metavar="PATH", help="Use this inventory's Xid classes and patterns.")
@click.option("-l", "--limit", metavar="HOST", help="Use those of this host.")
def parse(
    files: tuple[str, ...],
    as_json: bool,
    each_line: bool,
    trust_user_lines: bool,
    inventory: tuple[str, ...],
    limit: str | None,
) -> None:
    """Find and explain the faults in saved kernel logs. FILE may be compressed; - is standard input."""
    classifier = _site_classifier(inventory, limit) if inventory else Classifier()
    mistakes = []
    for path in files:
        name = "standard input" if path == "-" else path
        reader = LogReader(classifier, trust_user_lines)
        if len(files) > 1 and not as_json:
            click.echo(printable(f"==> {name}"))
        try:
            with open_log(path) as file:
                _print_each_line(reader, file, as_json) if each_line else _print_incidents(reader, file, path, as_json)
            for caveat in caveats(reader.report):
                click.echo(printable(f"{name}: {caveat}"), err=True)
            if reader.report.broken:
                raise InputError(f"it could not be read to its end ({reader.report.broken}); fetch it again")
        except (InputError, PatternTimeout) as error:
            mistakes.append(f"{name}: {error}")
    if mistakes:
        raise InputError("\n".join(mistakes))
