"""The annotation by which a pod says which GPUs it takes in someone else's cluster."""

from pydantic import ValidationError

from greenflag.audit.model import Uncountable, entries
from greenflag.audit.pods.pod_sets import PodSet
from greenflag.stack.fleet.capacity import EXTERNAL_GPUS_ANNOTATION, ExternalGpus


def uses_external_gpus(pods: PodSet) -> bool:
    return EXTERNAL_GPUS_ANNOTATION in entries(pods.template, "metadata", "annotations")


def read_external_gpus(pods: PodSet) -> ExternalGpus:
    """Raises Uncountable for an annotation that is not valid, or that the pods contradict."""
    try:
        text = pods.template["metadata"]["annotations"][EXTERNAL_GPUS_ANNOTATION]
        rental = ExternalGpus.model_validate_json(str(text))
    except ValidationError as error:
        raise Uncountable(
            f"its annotation {EXTERNAL_GPUS_ANNOTATION} is not valid ({error.errors()[0]['msg']}). "
            'Write it as plain text, such as {"gpu": "b200"}.'
        ) from error
    if pods.model not in (None, rental.gpu):
        raise Uncountable(
            f"its annotation {EXTERNAL_GPUS_ANNOTATION} says {rental.gpu}, "
            "and it selects nodes with "
            f"{pods.model}. Correct one of them."
        )
    # `max_gpus` is the size of a node, so it caps only pods that are pinned to one.
    return rental if pods.is_on_one_node else rental.model_copy(update={"max_gpus": None})
