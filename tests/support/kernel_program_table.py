"""The programs in tests/support/kernel_programs, and the cause that must lead for each.

Each JSON file there is one set, with the causes by source file and program name. The cause of an
efficient program is null. The held_out set was written without sight of the analysis.
"""

import json
from pathlib import Path

from whole_program_table import Program, get_site, list_repeated_findings

SOURCE_DIRECTORY = Path(__file__).resolve().with_name("kernel_programs")
CAUSES_WITHOUT_COUNTERS = {"small-grid", "low-occupancy", "local-memory", "no-tensor-cores"}
CAUSES_WITH_COUNTERS = {"uncoalesced", "bank-conflicts", "atomic-contention", "double-precision"}


class KernelProgram(Program):
    def score_report(self, report):
        """Whether the leading cause is correct, and whether its site is too (None if efficient)."""
        findings = list_repeated_findings(report)
        if not self.cause:
            return bool(report["kernels"]) and not findings, None
        has_cause = bool(findings) and findings[0]["cause"] == self.cause
        return has_cause, has_cause and get_site(findings[0]) in self.find_expected_sites()


PROGRAMS = [
    KernelProgram(name, SOURCE_DIRECTORY / file_name, cause, path.stem)
    for path in sorted(SOURCE_DIRECTORY.glob("*.json"))
    for file_name, causes in json.loads(path.read_text()).items()
    for name, cause in causes.items()
]
