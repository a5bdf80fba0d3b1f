"""A member's weights in the store."""

from dataclasses import replace

import torch

from ntkvar.adapters.calling import plain_autograd
from ntkvar.adapters.factory import ModelFactory
from ntkvar.errors import InputError
from ntkvar.progress import logger
from ntkvar.results.store import Entry
from ntkvar.storage import load_arrays, save_arrays
from ntkvar.training.functions import Member
from ntkvar.training.serialise import pack_members, unpack_members

WEIGHTS = "weights"


def save_member(entry: Entry, member: Member) -> None:
    """Store the weights. A model that has no form as plain arrays does not cost its training."""
    try:
        arrays, members = pack_members([member])
    except InputError as error:
        logger.warning("Warning: the weights are not kept. %s", error)
    else:
        header = {"members": members, "precision": member.precision}
        save_arrays(entry.path(WEIGHTS), arrays, header, finite=False)


@plain_autograd()
def load_member(entry: Entry, make_model: ModelFactory, device: torch.device) -> Member:
    """Read what `save_member` wrote."""
    arrays, header = load_arrays(entry.path(WEIGHTS))
    (member,) = unpack_members(arrays, header["members"], make_model, device)
    return replace(member, precision=header["precision"])
