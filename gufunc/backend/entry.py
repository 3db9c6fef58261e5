"""LLVM for the entry point of a launch on the CPU, which `native.py` describes."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

from gufunc.backend import effects, timeslice, translate
from gufunc.backend.listing import LaunchFunction, Unfinished
from gufunc.backend.values import I64, OBJECT, VOID, call

# NumPy's ABI puts an array's data pointer, and a scalar's value, straight after the object's header.
FIRST_FIELD = object.__basicsize__
TUPLE_ITEMS = tuple.__basicsize__


def add_entry(name: str, body: translate.Lowered, function: LaunchFunction, raising: Any) -> None:
    """`raising` is Numba's context if the body can raise Numba's own exceptions."""
    entry = ir.Function(body.llvm.module, ir.FunctionType(OBJECT, [OBJECT, OBJECT]), name)
    builder = ir.IRBuilder(entry.append_basic_block())
    items = _field(builder, entry.args[1], TUPLE_ITEMS, OBJECT)

    def item(position: ir.Value) -> ir.Value:
        return builder.load(builder.gep(items, [position]))

    first, stop, worker = (call(builder, "PyLong_AsLongLong", I64, [item(I64(k))]) for k in (1, 2, 3))
    positions = builder.load(_field(builder, item(I64(0)), FIRST_FIELD, I64.as_pointer()))
    arguments = []
    for k, kind in enumerate(body.types[:-2]):
        model = cpu_target.target_context.data_model_manager[kind]
        holder = item(builder.add(builder.load(builder.gep(positions, [I64(k)])), I64(4)))
        arguments.append(
            model.from_data(builder, builder.load(_field(builder, holder, FIRST_FIELD, model.get_data_type())))
        )
    _mark_exclusive(body.llvm, function)
    state = call(builder, "PyEval_SaveThread", OBJECT, [])

    def run(task: ir.Value, span: ir.Value | None = None) -> ir.Value:
        given = [span if k == function.span else each for k, each in enumerate(arguments)]
        status, following = body.call(builder, [*given, worker, task])
        if raising:
            with cgutils.if_unlikely(builder, status.is_error):
                call(builder, "PyEval_RestoreThread", VOID, [state])
                body.convention.raise_error(builder, raising.get_python_api(builder), status)
                builder.ret(OBJECT(None))
        return following

    done = stop
    if function.span is None:
        with cgutils.for_range(builder, stop, first) as loop:
            run(loop.index)
    else:
        unfinished = builder.load(builder.gep(positions, [I64(len(arguments))]))
        skips = builder.icmp_signed("==", unfinished, I64(Unfinished.SKIP.value))
        done = timeslice.run_for_a_while(builder, first, builder.select(skips, first, stop), run, metered=not raising)
    call(builder, "PyEval_RestoreThread", VOID, [state])
    with builder.if_then(effects.python_failed(builder)):
        builder.ret(OBJECT(None))
    number = call(builder, "PyLong_FromLongLong", OBJECT, [done])
    if function.span is not None:
        resumes = builder.icmp_signed("!=", unfinished, I64(Unfinished.RETURN.value))
        with builder.if_then(builder.and_(resumes, builder.icmp_signed("<", done, stop))):
            result = _call_python(builder, item(I64(4)), [number, entry.args[1]])
            call(builder, "Py_DecRef", VOID, [number])
            builder.ret(result)
    builder.ret(number)


def _call_python(builder: ir.IRBuilder, function: ir.Value, arguments: list[ir.Value]) -> ir.Value:
    vector = builder.bitcast(cgutils.alloca_once_value(builder, cgutils.pack_array(builder, arguments)), OBJECT)
    return call(builder, "PyObject_Vectorcall", OBJECT, [function, vector, I64(len(arguments)), OBJECT(None)])


def _mark_exclusive(body: ir.Function, function: LaunchFunction) -> None:
    pointers = [parameter for parameter in body.args[2:] if isinstance(parameter.type, ir.PointerType)]
    for parameter, argument in zip(pointers, (argument for argument in function.arguments if argument.pointer)):
        if argument.exclusive:
            parameter.add_attribute("noalias")


def _field(builder: ir.IRBuilder, instance: ir.Value, offset: int, kind: ir.Type) -> ir.Value:
    return builder.bitcast(builder.gep(instance, [I64(offset)]), kind.as_pointer())
