"""A real Slurm of four nodes."""

import os
import shlex
import shutil
import stat
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support.clusters import NODES
from support.commands import execute, wait_until
from support.needs import need, need_programs
from support.servers.namespaces import contained

CONFIGURATION = """
ClusterName=t
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
# A requeued job waits for as long as a credential lives.
AuthInfo=socket={0}/munge.sock,cred_expire=10
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/spool-%n
SlurmctldPidFile={0}/ctld.pid
SlurmdPidFile={0}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
PrologFlags=Contain
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
KillWait=2
Epilog={0}/epilog
MessageTimeout=5
ReturnToService=2
GresTypes=gpu
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=node-[1-4] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[17001-17004] CPUs=8 Gres=gpu:2
PartitionName=p Nodes=ALL Default=YES State=UP
"""
ACCOUNTING = """
AccountingStorageType=accounting_storage/slurmdbd
AccountingStoragePass={0}/munge.sock
MinJobAge=2
"""
DATABASE_CONFIGURATION = """
AuthInfo=socket={0}/munge.sock
DbdHost=localhost
SlurmUser=root
PidFile={0}/dbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
"""
MUNGE = """
munged -F -f -S "$PWD/munge.sock" --key-file key --pid-file munge.pid --seed-file seed &
until [ -e munge.sock ]; do sleep 0.1; done
export SLURM_CONF="$PWD/slurm.conf"
"""
DATABASE = """
mkdir database
mariadbd --no-defaults --user=root --datadir="$PWD/database" --socket="$PWD/db.sock" --skip-grant-tables &
until [ -e db.sock ]; do sleep 0.1; done
slurmdbd -D &
until sacctmgr show cluster; do sleep 0.5; done
"""
SERVERS = f"""
slurmctld -D -c &
for node in {" ".join(NODES)}; do slurmd -D -N $node & done
"""


class Slurm:
    def __init__(self, folder, clients):
        self.folder = folder
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": f"{clients}:{os.defpath}"}

    def __call__(self, words, **options):
        return execute(*shlex.split(words), env=self.environment, cwd=self.folder, **options).stdout.strip()

    def submit(self, options, script="exec sleep 600"):
        job = self(f"sbatch --parsable --gres=gpu:1 {options}", input=f"#!/bin/sh\n{script}\n")
        wait_until(lambda: set(self.of(job, "%T").split()) == {"RUNNING"})
        return job

    def of(self, job, field):
        return self(f"squeue -h -t all -j {job} -o {field}")

    def node(self, name="node-1"):
        return self(f"sinfo -h -N -n {name} -o '%T %E'")

    def drain(self, reason, name="node-1"):
        self(f"scontrol update nodename={name} state=drain reason='{reason}'")

    def reset(self):
        self("scancel --user=root --signal=KILL --full", expect=(0, 1)), self("scancel --user=root")
        self("scontrol update nodename=node-[1-4] state=resume", expect=(0, 1))
        wait_until(lambda: self("sinfo -h -o '%T %D'", expect=(0, 1)) == "idle 4" and not self("squeue -h"), 60)


@contextmanager
def cluster(has_accounting=False):
    need(os.geteuid() == 0, "root")
    need_programs("slurmctld", "slurmd", "munged", "sbatch")
    folder = Path(tempfile.mkdtemp())  # pytest's own are too long for a socket
    if has_accounting:
        need_programs("slurmdbd", "mariadbd")
        (folder / "slurmdbd.conf").write_text(DATABASE_CONFIGURATION.format(folder))
        (folder / "slurmdbd.conf").chmod(0o600)
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder) + ACCOUNTING.format(folder) * has_accounting)
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
    for number in range(2):
        os.mknod(folder / f"gpu{number}", stat.S_IFCHR | 0o600, os.makedev(1, 3))
    (folder / "epilog").write_text(f"#!/bin/sh\n/bin/rm {folder}/slow 2>/dev/null && /bin/sleep 6; exit 0\n")
    (folder / "epilog").chmod(0o755)
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "key").chmod(0o600)
    script = MUNGE + DATABASE * has_accounting + SERVERS
    try:
        with contained(script, folder, ("sacct", "sbatch", "scancel", "scontrol", "sinfo", "squeue")) as clients:
            yield Slurm(folder, clients)
    finally:
        shutil.rmtree(folder)
