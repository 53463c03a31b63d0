"""Small ONNX files, built node by node."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator


def save_chain(path, shape, *steps):
    """A step is (operator, operands, attributes). Among the operands, ... is the last result."""
    nodes, constants, last = [], [], "x"
    for number, (operator, operands, *attributes) in enumerate(steps):
        names = []
        for operand in operands:
            if operand is ... or isinstance(operand, str):
                names.append(last if operand is ... else operand)
            else:
                names.append(f"constant{len(constants)}")
                constants.append(numpy_helper.from_array(np.asarray(operand), names[-1]))
        last = f"step{number}"
        nodes.append(helper.make_node(operator, names, [last], **dict(*attributes)))
    x, y = (helper.make_tensor_value_info(it, TensorProto.DOUBLE, None) for it in ("x", last))
    if shape is not None:
        x = helper.make_tensor_value_info("x", TensorProto.DOUBLE, shape)
    onnx.save(helper.make_model(helper.make_graph(nodes, "chain", [x], [y], constants)), path)
    return path


def reference(path, x):
    return ReferenceEvaluator(str(path)).run(None, {"x": x})[0]
