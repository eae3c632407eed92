"""Where the sequences of a batch lie among the rows of a tensor."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hf_genome.kernels.transfer import upload


class Packing:
    """Sequences laid end to end or, given `padded_to`, each padded on the right to that many rows.

    Build one for a batch and share it between layers. `lengths` is read on the host, so passing it from there
    avoids waiting for the device.

    Attributes:
        count: the number of sequences.
        rows: the number of rows in all, padding included.
        width: the most rows that one sequence takes up, padding included.
        shortest, mean_length: of the sequences, without padding.
        lengths: [count] int32.
        offsets: [count + 1] int32, each sequence's first row and then `rows`.
        mask: [count, width], true where a padded batch holds a real row.
    """

    def __init__(
        self, lengths: Tensor | Sequence[int], device: torch.device | str, padded_to: int | None = None
    ) -> None:
        lengths = torch.as_tensor(lengths, device="cpu")
        if lengths.ndim != 1 or len(lengths) == 0 or lengths.is_floating_point():
            raise ValueError("lengths must hold one integer for each sequence, and there must be a sequence")
        self.count = len(lengths)
        self.shortest, longest = map(int, lengths.aminmax())
        self.mean_length = int(lengths.sum()) / self.count
        self.width = longest if padded_to is None else padded_to
        if self.shortest < 1:
            raise ValueError(f"every sequence needs at least one row, but one has length {self.shortest}")
        if longest > self.width:
            raise ValueError(f"a sequence of length {longest} cannot be padded to {padded_to}")

        table = torch.zeros(2, self.count + 1, dtype=torch.int32, device="cpu")
        table[0, 1:] = lengths if padded_to is None else padded_to
        table[0].cumsum_(0)
        table[1, :-1] = lengths
        self.rows = int(table[0, -1])
        table = upload(table, device)
        self.offsets, self.lengths = table[0], table[1, :-1]
        self.device = table.device
        self._maps: tuple[Tensor, Tensor] | None = None
        self._mask: Tensor | None = None

    @property
    def is_rectangular(self) -> bool:
        """Whether the rows can be viewed as [count, width] without moving any."""
        return self.rows == self.count * self.width

    @property
    def is_uniform(self) -> bool:
        """Whether the sequences are of one length and unpadded."""
        return self.shortest == self.width

    @property
    def mask(self) -> Tensor:
        if self._mask is None:
            self._mask = torch.arange(self.width, device=self.device) < self.lengths[:, None]
        return self._mask

    def pad(self, packed: Tensor) -> Tensor:
        """[rows, ...] to [count, width, ...]. New padding repeats the sequence's last row."""
        if not self.is_rectangular:
            packed = packed.index_select(0, self._row_maps()[0])
        return packed.unflatten(0, (self.count, self.width))

    def pack(self, padded: Tensor) -> Tensor:
        """[count, width, ...] to [rows, ...]."""
        flat = padded.flatten(0, 1)
        return flat if self.is_rectangular else flat.index_select(0, self._row_maps()[1])

    def _row_maps(self) -> tuple[Tensor, Tensor]:
        """The packed row behind each padded row, and the reverse."""
        if self._maps is None:
            starts, ends = self.offsets[:-1, None], self.offsets[1:, None]
            sources = torch.minimum(starts + torch.arange(self.width, device=self.device), ends - 1).flatten()
            # Finds each row's first appearance. nonzero() on the mask would wait for the device.
            targets = torch.searchsorted(sources, torch.arange(self.rows, device=self.device))
            self._maps = sources, targets
        return self._maps
