"""A kernel as other kernels call it: only lowered, for the outermost to optimise with the rest.

numba would give every helper two wrappers, a full optimisation and machine code of its own, none of which is ever
run, and that takes as long as all the rest of compiling.
"""

from typing import Any

from numba.core import compiler, types, typing

from skyjo_env.jit import private


class Callee:
    """Takes over the two methods by which numba types a call of the dispatcher, and finds what it calls."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher, self._lowered = dispatcher, dict[tuple[Any, ...], Any]()
        private.replace(dispatcher, "get_call_template", self._call_template)
        private.replace(dispatcher, "get_overload", lambda arguments: (self, tuple(arguments)))

    def _call_template(self, arguments: Any, keywords: Any) -> tuple[Any, ...]:
        name = self._dispatcher.__name__
        parameters, arguments = self._dispatcher.fold_argument_types(tuple(map(_widened, arguments)), keywords)
        if arguments not in self._lowered:
            self._lowered[arguments] = self._lower(arguments)
        template = typing.make_concrete_template(name, key=name, signatures=[self._lowered[arguments].signature])
        return template, parameters, arguments, {}

    def _lower(self, arguments: tuple[Any, ...]) -> Any:
        target, function = self._dispatcher.targetdescr, self._dispatcher.py_func
        flags = target.options.parse_as_flags(compiler.Flags(), self._dispatcher.targetoptions)
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        library = target.target_context.codegen().create_library(function.__qualname__)
        private.replace(library, "_optimize_final_module", lambda: None)
        private.replace(library, "_finalize_final_module", lambda: private.replace(library, "_finalized", True))
        lowered = compiler.compile_extra(
            target.typing_context, target.target_context, function, arguments, None, flags, {}, library
        )
        target.target_context.insert_user_function((self, arguments), lowered.fndesc, [library])
        return lowered


def _widened(kind: Any) -> Any:
    """Or it would be lowered anew for each constant and each width of integer that a caller passes."""
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) and kind.bitwidth < 64 else kind
