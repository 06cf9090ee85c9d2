"""`export`, which writes an agent that plays by a user's torch model as an ONNX file."""

import dataclasses
import io
import logging
import os
import warnings
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import skyjo_agents.sharing  # noqa: F401 (first, since it turns off onnxruntime's telemetry before anything imports that)

# isort: split
import onnx
import onnxscript  # noqa: F401 (torch's exporter needs it: if it is missing, say so before any work)
import torch
from torch import Tensor, nn

from skyjo_agents import loading
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.entrants import Entrant
from skyjo_agents.models import device_of, initial_state, name_of, trained_model, unchanged, uncompiled
from skyjo_agents.policy.architecture import part_size
from skyjo_agents.policy.torch_agent import TableAgent, TorchAgent
from skyjo_agents.probes import answers_alike, take_probe
from skyjo_agents.sharing import onnx_file
from skyjo_agents.sharing.onnx_agents import OnnxAgent, PolicyMetadata, ValueMetadata
from skyjo_agents.support.files import METADATA_KEY, user_path, write_atomically
from skyjo_agents.value.agent import ValueAgent
from skyjo_agents.value.architecture import USER_VALUE, UserValueArchitecture

_ROWS = 3  # the batch size of the traced example: torch would treat a size of 1 as fixed
_PRODUCER = "pytorch"  # the `producer_name` that torch's exporter writes


def export(agent: loading.AgentLike, out: str | os.PathLike[str]) -> Path:
    """Write an agent that plays by a torch model as one ONNX file, which plays without torch or the model's code.

    The file is written only if its outputs match the model's, within 1%, in the positions of a match. The model's
    buffers and training modes stay as they were. This needs the `onnx` extra, and torch 2.7 or later.

    Args:
        agent: An agent's name, such as `"my_module:Net@runs/mine"`, or a loaded agent. It must play by a model of
            yours that `td`, `ppo` or `sb3` trained, or be a plain `TorchAgent`.
        out: The file to write, whose name must end in `.onnx`. An earlier export at that path is replaced.

    Returns:
        The file's path, which `load` and `evaluate` take as an agent's name.

    Raises:
        ValueError: If the agent is of another kind, if torch cannot export its model, if the exported graph gives
            other outputs than the model, or if `out` is an existing file that `export` did not write.
    """
    path = _checked_path(out)
    entrant = Entrant.of(agent)
    if type(entrant.agent) is TorchAgent:
        model, metadata = _policy(entrant.agent)
    elif type(entrant.agent) is TableAgent:
        model, metadata = _policy(entrant.agent.in_float32())
    elif type(entrant.agent) is ValueAgent and entrant.agent.network.checkpoints[0].kind == USER_VALUE:
        model, metadata = _value(entrant.agent)
    elif entrant.is_ours or isinstance(entrant.agent, OnnxAgent):
        raise ValueError(f"{entrant.name} already plays without torch or code of yours: hand on its name or its file")
    else:
        raise ValueError(
            f"{entrant.name} chooses its moves by its own code, which no file can hold: only a model of td, sarsa, "
            "ppo or sb3, or a plain TorchAgent, can be exported"
        )
    steps = entrant.source.steps if isinstance(entrant.source, Checkpoint) else 0
    onnx.helper.set_model_props(model, {METADATA_KEY: onnx_file.FORMAT.dumps(metadata | {"steps": steps})})
    onnx_file.FORMAT.check_size(path, model.ByteSize())
    data = model.SerializeToString()
    try:
        loading.load(onnx_file.as_checkpoint(data, Path(f"the ONNX graph of {entrant.name}")))
    except loading.ChangedCode:
        raise ValueError(
            f"as an ONNX graph, {entrant.name} gives other outputs, so nothing was written: a model must draw no "
            "random numbers, and remember nothing between calls but the state that it returns"
        ) from None
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, data)
    return path


def _checked_path(out: str | os.PathLike[str]) -> Path:
    if not loading.is_onnx(path := user_path(out)):
        raise ValueError(f"an ONNX file is known by its name, which must end in .onnx, not {os.fspath(out)!r}")
    if path.exists() and not _is_an_export(path):
        raise ValueError(f"{path} exists, and export did not write it: choose another name")
    return path


def _is_an_export(path: Path) -> bool:
    """Return whether `export` wrote this file. Such a file can be made again, unlike one that was built by hand."""
    try:
        has_probe = onnx_file.read(path).probe is not None
    except ValueError:
        return False
    return has_probe and onnx.load_model_from_string(path.read_bytes()).producer_name == _PRODUCER


def _policy(agent: TorchAgent) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """Return the ONNX graph of a policy agent, and its metadata."""
    module = agent.module
    rules = agent.rules
    with unchanged(module):
        probe = take_probe(_without_memory(agent), rules)
    if any(part.training for part in module.modules()):
        with unchanged(module):
            module.eval()
            if not answers_alike(_without_memory(agent), probe):
                raise ValueError(
                    f"model {name_of(module)} is in training mode, where dropout or batch statistics change its "
                    "outputs, and no file can play like that: call its .eval() before you export it"
                )
    metadata = {"kind": "policy", "rules": rules.as_dict(), **vars(PolicyMetadata(agent.observation, agent.parts))}
    metadata["probe"] = dataclasses.asdict(probe)
    inputs = sum(part_size(part, rules.num_players, agent.observation) for part in agent.parts)
    with unchanged(module):
        module.eval()
        return _traced(module, inputs, "logits"), metadata


def _without_memory(agent: TorchAgent) -> TorchAgent:
    """Return a new agent with the same module, and without the recurrent states of the given agent's matches."""
    fresh = TorchAgent(agent.module, agent.rules, agent.observation, agent.name)
    fresh.parts = agent.parts
    return fresh


def _value(agent: ValueAgent) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """Return the ONNX graph of a value agent's model, and its metadata."""
    checkpoint = agent.network.checkpoints[0]
    architecture = checkpoint.read_architecture(UserValueArchitecture)
    metadata = {"kind": "value", "rules": checkpoint.rules.as_dict()}
    metadata |= {name: getattr(architecture, name) for name in vars(ValueMetadata())}
    metadata["probe"] = dataclasses.asdict(take_probe(agent, checkpoint.probe_rules))
    inputs = architecture.encoder.size
    return _traced(trained_model(checkpoint, inputs, architecture.model_args), inputs, "values"), metadata


class _Outputs(nn.Module):
    """Wraps a model so that it returns only the outputs that an ONNX agent's file must have, as float32."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = uncompiled(module)
        start = initial_state(module, 1)
        self.start = None if start is None else nn.Buffer(start.detach().clone())

    def forward(self, x: Tensor, state: Tensor | None = None) -> tuple[Tensor, ...]:
        if state is None or self.start is None:
            outputs = self.module(x)
            return ((outputs if isinstance(outputs, Tensor) else outputs[0]).float(),)
        logits, _, after, *_ = self.module(x, state.to(self.start.dtype))
        return logits.float(), after.float(), self.start.float().clone()


def _traced(module: nn.Module, inputs: int, output: str) -> onnx.ModelProto:
    """Export the module with torch, for any batch size, and strip the user's paths and code from the graph."""
    examples = {"x": torch.zeros(_ROWS, inputs, device=device_of(module))}
    outputs = [output]
    if (state := initial_state(module, _ROWS)) is not None:
        examples["state"] = state.detach().float().contiguous()
        outputs += "next_state", "initial_state"
    with ExitStack() as quiet:  # silence the exporter's pages of output, which say nothing about the model
        quiet.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        quiet.enter_context(warnings.catch_warnings(action="ignore"))
        quiet.enter_context(redirect_stdout(io.StringIO()))
        quiet.enter_context(redirect_stderr(io.StringIO()))
        try:
            program: Any = torch.onnx.export(
                _Outputs(module),
                tuple(examples.values()),
                input_names=list(examples),
                output_names=outputs,
                dynamic_shapes=[{0: "batch"} for _ in examples],
                dynamo=True,
                verbose=False,
            )
        except Exception as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0][:300]
            raise ValueError(f"torch {torch.__version__} cannot export {name_of(module)}: {cause}") from error
    model: onnx.ModelProto = program.model_proto
    for part in onnx_file.parts_of(model):
        if hasattr(part, "metadata_props"):  # torch notes the user's paths and lines of code there
            part.ClearField("metadata_props")
        _widen_bfloat16(part)
    return model


def _widen_bfloat16(part: Any) -> None:
    """Change a bfloat16 tensor, cast or declared type to float32, since onnxruntime has no bfloat16 on a CPU."""
    narrow = onnx.TensorProto.BFLOAT16
    wide = onnx.TensorProto.FLOAT
    if isinstance(part, onnx.TensorProto) and part.data_type == narrow:
        part.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(part).astype("float32"), part.name))
    elif isinstance(part, onnx.AttributeProto) and (part.name, part.i) == ("to", narrow):
        part.i = wide
    elif isinstance(part, onnx.TypeProto.Tensor) and part.elem_type == narrow:
        part.elem_type = wide
