"""Reads the annotation in which a pod declares the GPUs that it takes in an existing cluster."""

from pydantic import ValidationError

from greenflag.audit.model import Uncountable, entries
from greenflag.audit.pods.pod_sets import PodSet
from greenflag.stack.fleet.capacity import EXTERNAL_GPUS_ANNOTATION, ExternalGpus


def uses_external_gpus(pods: PodSet) -> bool:
    return EXTERNAL_GPUS_ANNOTATION in entries(pods.template, "metadata", "annotations")


def read_external_gpus(pods: PodSet) -> ExternalGpus:
    """Parses the annotation. Raises Uncountable if it is invalid, or the pods contradict it."""
    try:
        text = pods.template["metadata"]["annotations"][EXTERNAL_GPUS_ANNOTATION]
        gpus = ExternalGpus.model_validate_json(str(text))
    except ValidationError as error:
        raise Uncountable(
            f"its annotation {EXTERNAL_GPUS_ANNOTATION} is not valid ({error.errors()[0]['msg']}). "
            'Write it as plain text, such as {"gpu": "b200"}.'
        ) from error
    if pods.model not in (None, gpus.gpu):
        raise Uncountable(
            f"its annotation {EXTERNAL_GPUS_ANNOTATION} says {gpus.gpu}, "
            f"and it selects nodes with {pods.model}. Correct one of them."
        )
    # `max_gpus` is the size of a node, so it caps only pods that are pinned to one.
    return gpus if pods.is_on_one_node else gpus.model_copy(update={"max_gpus": None})
