"""A torch.export archive, a TorchScript file, or a factory's torch module."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.reference.interpreter import Tensors

if TYPE_CHECKING:
    import copy
    import inspect
    import re
    import sys
    import zipfile

    import torch
    from torch.export.pt2_archive._package import load_pt2
    from torch.utils import _pytree as pytree


def read_pt2(path: str, allow_pickle: bool) -> Any:
    refusing, advice = [not allow_pickle], "If you trust the file, give --allow-pickle."

    def refuse_pickles(event: str, arguments: Any) -> None:
        # torch's reader of plain tensors looks up no class in this way.
        if event == "pickle.find_class" and refusing[0]:
            raise NotImplementedError(f"it holds pickled code ({'.'.join(arguments)}). {advice}")

    with zipfile.ZipFile(path) as archive:
        if refusing[0] and any(re.search("aotinductor|custom_obj", n) for n in archive.namelist()):
            raise NotImplementedError(f"it holds compiled or pickled code. {advice}")
    sys.addaudithook(refuse_pickles)
    try:
        [program] = load_pt2(path).exported_programs.values()
    finally:
        refusing[0] = False
    if program.example_inputs is None:
        raise NotImplementedError("it was saved without its example inputs")
    return program


def with_names(module: Any, args: Any, kwargs: Any) -> Any:
    """The module as one that takes tensors by name, and returns a dict of them."""
    parameters = inspect.signature(module.forward).bind(*args, **kwargs).arguments
    named = dict(zip(parameters, args)) if len(parameters) >= len(args) else {"input": args}
    leaves = [*named_leaves("", named), *named_leaves("", kwargs)]
    structure = pytree.tree_structure((tuple(args), kwargs))
    example = {name: leaf for name, leaf in leaves if isinstance(leaf, torch.Tensor)}

    def run(self: Any, given: dict[str, Any]) -> Any:
        args, kwargs = pytree.tree_unflatten([given.get(n, leaf) for n, leaf in leaves], structure)
        results = self.module(*args, **kwargs)
        outputs = named_leaves("" if isinstance(results, dict) else "output", results)
        return {n + "_out" * (n in given): y for n, y in outputs if isinstance(y, torch.Tensor)}

    # The exporters read the inputs' names from the signature.
    listed, keyed = ", ".join(example), ", ".join(f"{name}={name}" for name in example)
    forward = eval(f"lambda self, {listed}: _run(self, dict({keyed}))", {"_run": run})
    # They also switch modes, which an exported module refuses.
    model = type("Named", (torch.nn.Module,), {"forward": forward, "train": lambda m, *_: m})()
    model.module, model.training = module, False
    model.example = {name: leaf.detach().cpu().numpy() for name, leaf in example.items()}
    return model


def named_leaves(stem: str, tree: Any) -> list[tuple[str, Any]]:
    found = []
    for path, leaf in pytree.tree_leaves_with_path(tree):
        name = "_".join(re.findall(r"[A-Za-z0-9_]+", f"{stem} {pytree.keystr(path)}"))
        found.append((name if name.isidentifier() else f"input_{name}", leaf))
    return found


def from_program(program: Any) -> Any:
    model = with_names(program.module(), *program.example_inputs)
    nodes = [n for n in program.graph.nodes if n.name in program.graph_signature.user_inputs]
    values = [n.meta["val"] for n in nodes if isinstance(n.meta.get("val"), torch.Tensor)]
    shapes = ([size if isinstance(size, int) else str(size) for size in v.shape] for v in values)
    model.shapes = dict(zip(model.example, shapes))
    # An export takes a dynamic size to be at least 2, but runs with 1.
    model.ranges = {
        str(symbol): [int(span.lower) if span.lower > 2 else 1, int(min(span.upper, 2**31))]
        for symbol, span in program.range_constraints.items()
    }
    return model


def from_factory(made: Any, given: Tensors) -> Any:
    module, example = made if isinstance(made, tuple) else (made, None)
    if not isinstance(module, torch.nn.Module) or hasattr(module, "trainable_weights"):
        raise NotImplementedError(f"the factory's {type(module).__name__} is no torch module")
    if example is None and not given:
        ways = "Return (model, example_inputs), or give --shape NAME=DIM,... or --inputs FILE.npz"
        raise NotImplementedError(f"a torch module does not say what it takes. {ways}.")
    if example is None:
        example = {name: torch.tensor(values) for name, values in given.items()}
    if isinstance(example, dict):
        return with_names(module.eval(), (), example)
    return with_names(module.eval(), example if isinstance(example, tuple) else (example,), {})


def from_script(path: str, part: str, given: Tensors) -> Any:
    """Arguments go by name, and else by order. A list takes all tensors that are left.

    One with a default is left out, unless it is a state for which there is a tensor.
    """
    module = torch.jit.load(path, "cpu").eval()
    for name in filter(None, part.split(".")):
        if name not in dict(module.named_children()):
            known = ", ".join(dict(module.named_children())) or "none"
            raise NotImplementedError(f"it has no submodule {name}. There it has {known}.")
        module = getattr(module, name)
    arguments = module.forward.schema.arguments[1:]
    left = [name for name in given if name not in {argument.name for argument in arguments}]

    def names_for(kind: Any, own: str) -> Any:
        if own in given:
            return own
        if kind.kind() == "TupleType":
            return tuple(names_for(element, "") for element in kind.elements())
        if not left:
            ways = "Give --shape NAME=DIM,... for each input, or --inputs FILE.npz"
            raise NotImplementedError(f"it does not say what its {own or 'inputs'} may be. {ways}.")
        return [left.pop(0) for _ in left[:]] if kind.kind() == "ListType" else left.pop(0)

    def filled(names: Any, kind: Any, tensors: dict[str, Any]) -> Any:
        values = pytree.tree_map(lambda name: tensors[re.sub(r"\W+", "_", name)], names)
        return values.item() if kind.kind() in ("IntType", "FloatType", "BoolType") else values

    taken = {}
    for argument in arguments:
        if argument.name in given or not argument.has_default_value():
            taken[argument.name] = names_for(argument.type, argument.name), argument.type
        elif re.search("state|past|cache|hidden|^(hx|[hc]_?0?)$", argument.name):
            left[:] = [name for name in left if given[name].dtype.kind == "f"]
            kind = argument.type
            kind = kind.getElementType() if kind.kind() == "OptionalType" else kind
            if left and "Tensor" in str(kind):
                taken[argument.name] = names_for(kind, argument.name), kind

    def forward(self: Any, **tensors: Any) -> Any:
        return self.module(**{name: filled(*how, tensors) for name, how in taken.items()})

    wrapper = type("Scripted", (torch.nn.Module,), {"forward": forward})()
    wrapper.module, used = module, pytree.tree_leaves([names for names, _ in taken.values()])
    return with_names(wrapper, (), {re.sub(r"\W+", "_", n): torch.tensor(given[n]) for n in used})


def weights_of(model: Any) -> list[Any]:
    tensors = [t for t in model.state_dict().values() if isinstance(t, torch.Tensor)]
    return [(t.dequantize() if t.is_quantized else t).double().cpu().numpy() for t in tensors]


def describe(model: Any) -> dict[str, Any]:
    random_state = torch.get_rng_state()
    with torch.no_grad():
        results = copy.deepcopy(model)(**{n: torch.tensor(v) for n, v in model.example.items()})
    shapes, types = getattr(model, "shapes", {}), {str(p.dtype)[6:] for p in model.parameters()}
    types |= {"int8" for module in model.modules() if "quantized" in type(module).__module__}
    return {
        "inputs": [
            {
                "name": name,
                "dtype": x.dtype.name,
                "shape": shapes.get(name, x.shape),
                "seen": x.shape,
            }
            for name, x in model.example.items()
        ],
        "outputs": [
            {"name": name, "dtype": str(y.dtype)[6:], "shape": None, "seen": list(y.shape)}
            for name, y in results.items()
        ],
        "ranges": getattr(model, "ranges", {}),
        "by_example": not shapes,
        "stored": [("int8", [])] * ("int8" in types),
        "quantises": "int8" in types,
        "random": [] if torch.equal(random_state, torch.get_rng_state()) else ["torch's generator"],
        "rounding": next((t for t in ("int8", "bfloat16", "float16") if t in types), "float32"),
    }


def traced(model: Any, example: Tensors) -> Any:
    """With its buffers as they were before the example ran."""
    inputs = tuple(map(torch.tensor, example.values()))
    trace = torch.jit.trace(copy.deepcopy(model), inputs, check_trace=False, strict=False)
    trace.load_state_dict(model.state_dict(), strict=False)
    return trace


def require_one_trace(model: Any, examples: list[Tensors]) -> None:
    traces = [traced(model, example) for example in examples]
    if len({tuple(node.kind() for node in t.inlined_graph.nodes()) for t in traces}) > 1:
        raise NotImplementedError("a trace fixes a loop or a branch that depends on a dynamic axis")


class InType:
    """The model in another float type."""

    def __init__(self, model: Any, dtype: Any) -> None:
        torch.backends.mkldnn.enabled = False  # The same kernels for both types.
        self.model, self.dtype = copy.deepcopy(model).to(dtype), dtype

    def infer(self, feeds: Tensors) -> Tensors:
        inputs = {name: torch.tensor(values) for name, values in feeds.items()}
        inputs = {n: x.to(self.dtype) if x.is_floating_point() else x for n, x in inputs.items()}
        with torch.no_grad():
            return {name: y.numpy() for name, y in self.model(**inputs).items()}
