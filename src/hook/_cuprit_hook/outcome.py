"""Records how the interpreter ended: its uncaught exception, and PyTorch's own memory figures."""

import ctypes
import json
import sys
import traceback
from typing import Any, Dict, List, Optional

_MAX_CHAIN = 5
_MAX_FRAMES = 64
_MAX_MESSAGE = 8000


def record() -> None:
    outcome = {"exceptions": _exception_chain(), "peaks": _peaks()}
    if outcome["exceptions"] or outcome["peaks"]:
        # As UTF-8 with lone surrogates replaced, which JSON readers refuse.
        text = json.dumps(outcome, ensure_ascii=False).encode(errors="replace")
        ctypes.CDLL(None).cuprit_record_python_exit(text)


def _exception_chain() -> List[Dict[str, Any]]:
    """The uncaught exception first, then those that it was raised from."""
    chain: List[Dict[str, Any]] = []
    error: Optional[BaseException] = getattr(sys, "last_value", None)
    while error is not None and len(chain) < _MAX_CHAIN:
        frames = [
            {"file": frame.f_code.co_filename, "function": frame.f_code.co_name, "line": line or 0}
            for frame, line in traceback.walk_tb(error.__traceback__)
        ]
        message = str(error)
        if len(message) > _MAX_MESSAGE:
            # A worker's error ends with the part that matters, and CUDA's begins with it.
            message = message[: _MAX_MESSAGE // 2] + "\n" + message[-_MAX_MESSAGE // 2 :]
        chain.append({"type": type(error).__name__, "message": message, "frames": frames[::-1][:_MAX_FRAMES]})
        error = error.__cause__ or error.__context__
    return chain


def _peaks() -> List[Dict[str, int]]:
    """For runs without the adapter."""
    cuda = sys.modules.get("torch.cuda")
    if cuda is None or not cuda.is_initialized():
        return []
    return [
        {"allocated": cuda.max_memory_allocated(device), "reserved": cuda.max_memory_reserved(device)}
        for device in range(cuda.device_count())
    ]
