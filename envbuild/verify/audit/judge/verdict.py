"""Put the judgements together."""

import re
from collections.abc import Iterable
from typing import get_args

from envbuild.core.report import Finding, Severity
from envbuild.knowledge.compat.gpus import find_gpu
from envbuild.verify.audit.judge import cuda, system
from envbuild.verify.audit.judge.device import device_findings
from envbuild.verify.audit.judge.loading import loading_findings
from envbuild.verify.audit.judge.session import AuditSession
from envbuild.verify.audit.model import Audit, AuditTarget

_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff]")


def judge(session: AuditSession, target: AuditTarget, more: Iterable[Finding] = ()) -> Audit:
    gpus = list(dict.fromkeys(map(find_gpu, target.gpus)))
    on_device, coverage = device_findings(session, gpus, target)
    findings = [
        *more,
        *loading_findings(session, target),
        *on_device,
        *cuda.known_packages_without_cuda(session, gpus, target.device_code),
        *(cuda.torch_findings(session, gpus) if session.is_whole else ()),
        *(cuda.unversioned_libraries(session) if session.is_whole else ()),
        *(cuda.driver_findings(session, gpus, target.driver) if target.driver else ()),
        *system.host_graphics(session, target),
        *system.unchecked_needs(session),
    ]
    findings.sort(key=lambda one: (get_args(Severity).index(one.severity), one.package or ""))
    count = len({*session.subject, *session.loaded})
    return Audit(
        tuple(dict.fromkeys(map(_printable, findings))), tuple(coverage), count, target.gpus
    )


def _printable(finding: Finding) -> Finding:
    """Names from a damaged file can hold any bytes, and these go to terminals and into JSON."""
    texts = {name: value for name, value in finding if isinstance(value, str)}
    return finding.model_copy(
        update={name: _UNPRINTABLE.sub("?", text) for name, text in texts.items()}
    )
