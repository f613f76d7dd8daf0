// Runs cuprit's start-up hook in every Python interpreter of the job.
//
// The hook is registered as a built-in `sitecustomize` module, which Python imports as it starts. Unlike a
// PYTHONPATH entry, that survives scripts that set their own and `python -I`, and leaves sys.path alone.
#include <dlfcn.h>

#include <cstdlib>

#include "record/settings.h"

namespace cuprit::record {
namespace {

constexpr int kFileInput = 257;  // Py_file_input

// It ends by raising the ImportError that `site` takes to mean "no such module", unless the user's own
// sitecustomize raised something else. So no module object is needed, whose layout varies by version.
constexpr const char* kBootstrap = R"(
import os, sys
from importlib import _bootstrap, _bootstrap_external
finder = _bootstrap_external.PathFinder
try:
    if "_cuprit_hook" not in sys.modules:
        _bootstrap._load(finder.find_spec("_cuprit_hook", [os.environ["CUPRIT_LIBRARY"]]))
except Exception:
    pass
own = finder.find_spec("sitecustomize")
if own is not None:
    _bootstrap._load(own)
raise ModuleNotFoundError("No module named 'sitecustomize'", name="sitecustomize")
)";

template <class Function>
Function* python(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

void* run_bootstrap() {
  void* globals = python<void*()>("PyDict_New")();
  python<int(void*, const char*, void*)>("PyDict_SetItemString")(globals, "__builtins__",
                                                                 python<void*()>("PyEval_GetBuiltins")());
  return python<void*(const char*, int, void*, void*, void*)>("PyRun_StringFlags")(kBootstrap, kFileInput,
                                                                                   globals, globals, nullptr);
}

[[gnu::constructor]] void register_hook() {
  auto* add_builtin = python<int(const char*, void* (*)())>("PyImport_AppendInittab");
  const bool python3 = python<void()>("PyModuleDef_Init") != nullptr;
  dlerror();
  if (add_builtin != nullptr && python3 && std::getenv(kLibraryVariable) != nullptr) {
    add_builtin("sitecustomize", run_bootstrap);
  }
}

}  // namespace
}  // namespace cuprit::record
