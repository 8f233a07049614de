"""`torch.classes.OperationTorch.OperationTorch`, from libatb_test_framework.so."""

import json

from goldenstore.recorders.references.atb.rules.row import DTYPE_NUMBERS, FORMAT_NUMBERS
from tests.replay.atb.doubles.core import compute, examine

CODES = {
    "NO_ERROR": 0,
    "ERROR_INVALID_PARAM": 1,
    "ERROR_INVALID_IN_TENSOR_NUM": 5,
    "ERROR_INVALID_TENSOR_DTYPE": 6,
    "ERROR_INVALID_TENSOR_FORMAT": 7,
    "ERROR_INVALID_TENSOR_DIM": 8,
    "ERROR_INVALID_TENSOR_SIZE": 9,
    "ERROR_INVALID_TENSOR_INI_MATCH": 13,
    "ERROR_INVALID_TENSOR_NUM": 15,
    "ERROR_INVALID_TENSOR_DIM_NUM": 16,
}
ACL_DTYPES = {name: number for number, name in DTYPE_NUMBERS.items()}
WORKSPACE = 4096


class OperationTorch:
    """An assertion stands where the library would crash or compute nonsense."""

    def __init__(self, name):
        self._op, self._passed, self._host = name, "", {}

    def set_param(self, text):
        self._params = json.loads(text)
        assert "atb" not in self._params
        return self._answer("C", [], None)

    def set_varaintpack_param(self, text):
        assert self._passed, "there is no binder before the operation is created"
        self._host = json.loads(text)

    def infer_shape(self, inputs):
        answer = json.loads(self._answer("I", inputs, None))
        if not answer["result"]:
            outputs = self._call.outputs.values() if self._call else []
            answer["num"] = len(outputs)
            for output in outputs:
                answer.setdefault("dtype", []).append(ACL_DTYPES[output.dtype])
                answer.setdefault("format", []).append(FORMAT_NUMBERS[output.format])
                answer.setdefault("shape", []).append(output.shape)
        return json.dumps(answer)

    def setup(self, inputs, outputs):
        answer = self._answer("S", inputs, outputs, workspace_size=WORKSPACE, setup_time=1)
        if self._passed.endswith("S"):
            wanted = {slot for slot, operand in enumerate(self._call.inputs.values()) if operand.host}
            assert self._bound(len(inputs)) == {slot: inputs[slot].flatten().tolist() for slot in wanted}
        return answer

    def execute_sync(self, inputs, outputs, workspace_size):
        assert workspace_size == WORKSPACE
        answer = self._answer("E", inputs, outputs)
        if self._passed.endswith("E"):
            for output, operand in zip(outputs, self._call.outputs.values(), strict=True):
                assert not operand.alias or output is inputs[list(self._call.inputs).index(operand.alias)]
                assert operand.alias or not output.cpu().double().any()
            compute(self._op, self._call, inputs, outputs)
        return answer

    def _answer(self, stage, inputs, outputs, **more):
        assert "CISE".startswith(self._passed + stage), f"{stage} cannot follow {self._passed}"
        assert type(inputs) is list
        self._call, status = examine(self._op, self._params, inputs, outputs, stage)
        self._passed += stage * (status == "NO_ERROR")
        return json.dumps({"result": CODES[status], **more})

    def _bound(self, count):
        """The host data of each input, by its position."""
        host = self._host
        if self._op == "PagedAttentionOperation":
            context = 3 if host.get("mlaVHeadSize", 0) > 0 else 4
            after = context + (2 if host.get("maskType", 0) else 1)
            extra = host.get("qLens") or host.get("batchRunStatus")
            return {context: host["contextLens"], **({after: extra} if extra else {})}
        if self._op != "SelfAttentionOperation":
            return {}
        if host.get("CalcType") == 4:
            first = 4 if host.get("maskType") == 9 else 5
            return {first: host["seqLen"], first + 1: host["kvSeqLen"]}
        leading = count - (host.get("scaleType") == 1) - {2: 5, 3: 4}.get(host.get("quantType"), 0)
        if leading in (3, 4, 5):
            return {leading - 1: host["seqLen"]}
        if leading == 6 and host.get("maskType") not in (7, 8):
            return {4: host["seqLen"]}
        first = leading - 3 if leading in (6, 7) else 5 if count == 8 else 6
        return {first: host["tokenOffset"], first + 1: host["seqLen"]}
