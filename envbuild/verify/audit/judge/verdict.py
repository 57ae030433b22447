"""Ask each judge, and put their findings together."""

import re
from collections.abc import Iterable
from typing import get_args

from envbuild.core.report import Finding, Severity
from envbuild.knowledge.compat.gpus import find_gpu
from envbuild.verify.audit.judge import cuda, system
from envbuild.verify.audit.judge.device import device_findings
from envbuild.verify.audit.judge.driver import driver_findings
from envbuild.verify.audit.judge.loading import loading_findings
from envbuild.verify.audit.judge.session import AuditSession
from envbuild.verify.audit.model import Audit, AuditTarget

_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff]")


def judge(
    session: AuditSession, target: AuditTarget, earlier_findings: Iterable[Finding] = ()
) -> Audit:
    """Judge a session against the target. The findings come worst first, and then by package."""
    gpus = list(dict.fromkeys(find_gpu(name) for name in target.gpus))
    about_device_code, coverage = device_findings(session, gpus, target)
    findings = [*earlier_findings, *loading_findings(session, target), *about_device_code]
    findings += system.gpus_of_other_machines(session, gpus)
    findings += cuda.known_packages_without_cuda(session, gpus, target.device_code)
    if session.is_whole:
        findings += cuda.torch_findings(session, gpus)
        findings += cuda.unversioned_libraries(session)
    if target.driver:
        findings += driver_findings(session, gpus, target.driver)
    findings += system.host_graphics(session, target)
    findings += system.unchecked_needs(session)

    worst_first = get_args(Severity)
    findings.sort(key=lambda finding: (worst_first.index(finding.severity), finding.package or ""))
    return Audit(
        findings=tuple(dict.fromkeys(_printable(finding) for finding in findings)),
        coverage=tuple(coverage),
        binaries=len({*session.subject, *session.loaded}),
        gpus=target.gpus,
    )


def _printable(finding: Finding) -> Finding:
    """Replace control characters, which the names in a damaged file may hold, with "?"."""
    cleaned = {}
    for field, value in finding:
        if isinstance(value, str):
            cleaned[field] = _UNPRINTABLE.sub("?", value)
    return finding.model_copy(update=cleaned)
