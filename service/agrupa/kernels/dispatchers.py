"""Numba's compiled functions, less the work that kernels do not need. This builds on Numba's internals."""

from functools import cache
from typing import Any

from llvmlite import binding as llvm
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher


class _MachineCodeEntry(CompileResultCacheImpl):  # type: ignore[misc]
    """What the cache keeps of one kernel."""

    def reduce(self, compiled: Any) -> Any:
        # Callees' environments hold Python objects, which no kernel uses. Reading them imports much of Numba.
        *parts, _environments = super().reduce(compiled)
        return *parts, ()

    def rebuild(self, target_context: Any, payload: Any) -> Any:
        """Parsing the LLVM code is most of a load, so that waits until a caller is compiled, if one ever is."""
        (name, kind, (machine_code, bitcode)), description, *rest = payload
        # Numba learns from the LLVM code which symbols the machine code has, and looks up only this one.
        outline = llvm.parse_assembly(
            f'define void @"{description.llvm_cpython_wrapper_name}"() {{ ret void }}'
        )
        library = (name, kind, (machine_code, outline.as_bitcode()))
        compiled = super().rebuild(target_context, (library, description, *rest))
        compiled.library._get_module_for_linking = cache(lambda: llvm.parse_bitcode(bitcode))
        return compiled


class _MachineCodeCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _MachineCodeEntry

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Numba would first import all that it can compile, which machine code has no use for."""
        return self._load_overload(signature, target_context)


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """A function with one signature, which is loaded when Python or another kernel first calls it."""

    signature: tuple[Any, ...]

    def enable_caching(self) -> None:
        self._cache = _MachineCodeCache(self.py_func)

    def load(self) -> None:
        """Take the machine code from the cache, or compile it if it is not there."""
        with global_compiler_lock:
            if self._can_compile:
                self.compile(self.signature)
                self.disable_compile()

    def _compile_for_args(self, *arguments: Any, **keywords: Any) -> Any:
        """Numba asks this for what to call, when Python's arguments match nothing that is loaded."""
        self.load()
        return self

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Numba asks this for the types of a call, as it compiles the caller."""
        self.load()
        return super().get_call_template(arguments, keywords)


class _HelperLibrary(JITCodeLibrary):  # type: ignore[misc]
    """LLVM code that only ever runs as a part of its callers, so it needs no machine code."""

    def _optimize_final_module(self) -> None:
        """Each kernel is optimised as a whole, with its helpers in it."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        return super().compile_extra(function)


class Helper(CPUDispatcher):  # type: ignore[misc]
    """A function that is compiled into the kernels that call it."""

    def __init__(self, function: Any, targetoptions: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=targetoptions, pipeline_class=_HelperCompiler)

    def add_overload(self, compiled: Any) -> None:
        # Numba finds a callee by its entry point. With no machine code to enter, any unique object will do.
        entry_point = object()
        self.targetctx.insert_user_function(entry_point, compiled.fndesc, [compiled.library])
        self.overloads[tuple(compiled.signature.args)] = compiled._replace(entry_point=entry_point)
