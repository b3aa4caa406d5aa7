"""Model servers' own messages. A new format is one file, and one line in this table."""

from typing import Any

from monitor._config.stream import NATIVE
from monitor._read.formats import huggingface, kserve, openai, predictions, sagemaker
from monitor._read.formats.outputs import Reader
from monitor._read.formats.replies import reply_in

FORMATS: dict[str, Reader] = {
    "kserve": kserve.read,
    "tfserving": predictions.read,
    "mlflow": predictions.read,
    "sagemaker": sagemaker.read,
    "huggingface": huggingface.read,
    "openai": openai.read,
}


def guess(document: Any, is_alone: bool) -> str:
    """The format of a sample's first message."""
    is_nested = isinstance(document, list) and any(isinstance(x, list) for x in document[:1])
    # A file that is one flat array of labels and scores is our own records, as its lines would be.
    is_message = is_nested or not is_alone
    while isinstance(document, list) and document:
        if isinstance(document := document[0], dict) and document.keys() == {"label", "score"}:
            return "huggingface" if is_message and isinstance(document["label"], str) else NATIVE
    if not isinstance(document, dict) or document.keys() & {"proba", "pred", "score"}:
        return NATIVE
    if reply_in(document) or ("custom_id" in document and document.keys() & {"error", "result"}):
        return "openai"
    if document.keys() >= {"sequence", "labels", "scores"}:
        return "huggingface"
    if "captureData" in document:
        return "sagemaker"
    if "specversion" in document or kserve.has_tensors(document):
        return "kserve"
    return "tfserving" if document.keys() & {"predictions", "outputs"} else NATIVE
