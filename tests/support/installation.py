"""The advisor as a user has it: a folder with a policy, the daemon as a process of its own, and the command line."""

import subprocess
from contextlib import contextmanager

import yaml

from tests.support.commands import COMMAND, Result, cli
from tests.support.programs import wait_until

# The default quota that `check` advises: too large to slow anyone, but it makes the brokers measure each user.
METERING = {"producer_byte_rate": 1e12, "consumer_byte_rate": 1e12, "request_percentage": 1e6}


class Installation:
    def __init__(self, folder, policy):
        self.folder = folder
        self.policy = policy
        self.policy_file = folder / "policy.yaml"
        self.database = folder / "quota-advisor.db"
        self._log = folder / "daemon.log"
        self._daemon = None
        self.edit_policy()

    def edit_policy(self, **sections):
        """Writes the policy that it was made with, but for these sections."""
        self.policy_file.write_text(yaml.safe_dump(self.policy | sections, sort_keys=False))

    def run(self, *arguments):
        """One command, in a process of its own."""
        command = [*COMMAND, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=600)
        return Result(done.returncode, done.stdout, done.stderr)

    def succeeds(self, *arguments):
        result = self.run(*arguments)
        assert result.status == 0, result.err
        return result.out

    @contextmanager
    def daemon(self):
        """Gives the process once it has finished a cycle. Whatever still runs at the end is stopped."""
        with self._log.open("w") as log:
            command = [*COMMAND, "run", "--listen", "off"]
            self._daemon = process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        try:
            self.wait_until(lambda: len(self.log.splitlines()) > 1, "the first cycle")
            yield process
        except BaseException as error:
            error.add_note(f"The daemon's log:\n{self.log}")
            raise
        finally:
            self._daemon = None
            process.terminate()
            try:
                process.wait(120)
            finally:
                process.kill()

    @property
    def log(self):
        return self._log.read_text()

    def wait_until(self, condition, what, timeout=300):
        """Gives up at once if the daemon has died."""

        def holds():
            assert self._daemon is None or self._daemon.poll() is None, self.log
            return condition()

        return wait_until(holds, what, timeout, every=0.3)

    def status(self):
        return self._read("status")

    def proposals(self, **wanted):
        """Oldest first, as in proposals(tenant="etl", state="pending")."""
        found = [proposal | {"tenant": proposal["target"]["tenant"]} for proposal in self._read("proposals", "--all")]
        return sorted(_matching(found, wanted), key=lambda proposal: proposal["id"])

    def proposal(self, **wanted):
        """Waits for the first that matches."""
        return self.wait_until(lambda: self.proposals(**wanted), f"a proposal with {wanted}")[0]

    def journal(self, **wanted):
        return _matching(self._read("audit", "--limit", 0), wanted)

    def explain(self, tenant):
        return self._read("explain", tenant, "--policy", self.policy_file)

    def _read(self, *arguments):
        """In this process, since polling with a new one each time would take a core from the brokers."""
        return cli(*arguments, "--format", "json", "--database", self.database).json


def _matching(records, wanted):
    return [record for record in records if all(record.get(key) == value for key, value in wanted.items())]
