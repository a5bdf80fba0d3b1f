"""Where each data set comes from, and which of its points an experiment uses."""

import codecs
from collections import Counter
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from ntkvar.config.base import Count, Integer, Positive, Settings

Split = Literal["train", "test"]
Layout = Literal["auto", "channels_first", "channels_last", "raw"]
Mark = Literal[".", ","]

TABLE_KEYS = ("target", "ignore", "categorical", "decimal", "delimiter", "encoding")
"""The keys of a `DatasetSource` that are for CSV files alone."""


def delimiter_named(text: Any) -> Any:
    """Return the character that a word such as `tab` stands for, and anything else as it is."""
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(str(text), text)


def encoding_named(name: str) -> str:
    """Return Python's name for a text encoding."""
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"no encoding is named '{name}'") from None
    return codecs.lookup(name).name


def _stay_inside(path: str) -> str:
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise ValueError("should be a relative path without '..'")
    return path


def _grey_or_rgb(channels: int) -> int:
    if channels not in (1, 3):
        raise ValueError("should be 1 or 3")
    return channels


Md5 = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
InnerPath = Annotated[str, AfterValidator(_stay_inside)]
UserPath = Annotated[str, Field(min_length=1)]
Delimiter = Annotated[Literal[",", ";", "|", "\t", " "], BeforeValidator(delimiter_named)]


class DataSettings(Settings):
    """The points that an experiment trains and is evaluated on."""

    train: str
    """The data set whose `train` split is trained on, and whose `test` split is evaluated."""
    size: Count | None = None
    """Training points, drawn at random; by default all."""
    classes: Annotated[list[str], Field(min_length=2)] | None = None
    """Keep only these classes, numbered in this order. Those of the built-in sets are numbers."""
    ood: list[str] = Field(default_factory=list)
    """Out-of-distribution data sets; the `test` split of each is used."""
    eval_size: Count | None = None
    """Points drawn at random from the test split and from each OOD set; by default all."""
    standardise: bool | Literal["per_image"] = False
    """Give each channel or feature mean 0 and variance 1 over the training points; `per_image`
    does so within each image. A CSV file's numbers get the first anyway, unless `layout: raw`."""
    emnist_orientation: Literal["transposed", "upright"] = "transposed"
    """EMNIST's files hold its letters transposed; `upright` turns them back."""

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for key, names in (("classes", self.classes or []), ("ood", self.ood)):
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"{key} lists '{repeated[0]}' more than once")
        if self.train in self.ood:
            raise ValueError(f"'{self.train}' is trained on, so it cannot be out of distribution")
        return self

    def datasets(self) -> list[tuple[str, str]]:
        """Return each `(name, split)` that the settings read."""
        return [(self.train, "train"), *((name, "test") for name in (self.train, *self.ood))]


class Archive(Settings):
    """One download that holds all the files of a data set."""

    name: InnerPath
    """File name."""
    md5: Md5
    """Checksum of the archive."""


class OfficialSplit(Settings):
    """One split of a published data set."""

    count: Count
    """Number of images."""
    files: dict[InnerPath, Md5] = Field(default_factory=dict)
    """Each file, with the checksum of its decompressed content; for `idx`, images then labels."""


class OfficialFiles(Settings):
    """A data set as its makers publish it."""

    format: Literal["idx", "cifar", "svhn", "images"]
    """MNIST's idx files, CIFAR's pickles, SVHN's MATLAB file, or an archive of image files."""
    shape: tuple[Count, Count, Count]
    """Channels, height and width of an image."""
    folder: InnerPath = ""
    """Where the files lie, under `data_dir` and under the cache."""
    mirrors: list[Annotated[str, Field(pattern=r"^https?://")]]
    """Addresses of folders, tried in order; the file's name is added to the path. `[]` never
    downloads."""
    archive: Archive | None = None
    """The archive to download, if the files do not come singly."""
    splits: dict[Split, OfficialSplit]
    """The files of each split."""

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        if self.format == "images" and not self.archive:
            raise ValueError("the format images needs an archive")
        for name, split in self.splits.items():
            expected = {"idx": 2, "svhn": 1, "images": 0}.get(self.format, len(split.files) or 1)
            if len(split.files) != expected:
                raise ValueError(f"{name} lists {len(split.files)} files, and needs {expected}")
        return self


class OwnSplit(Settings):
    """One split of your own data. A path alone stands for `inputs`."""

    inputs: UserPath
    """A `.csv`, `.npz` or `.npy` file, or a folder of images with a subfolder for each class."""
    targets: UserPath | None = None
    """A `.npy` file of labels or values; by default found in the `.npz`, or beside the `.npy`."""


class DatasetSource(Settings):
    """One entry under `datasets`: a published set (`official`), or your own (`train`, `test`)."""

    title: str = ""
    """Name in running text; by default the entry's key."""
    label: str = ""
    """Short name for a table's column; by default the title."""
    credit: str = ""
    """Who made the data, for the provenance."""
    official: OfficialFiles | None = None
    """Format, addresses and checksums of a published set."""
    train: OwnSplit | None = None
    """Your training data."""
    test: OwnSplit | None = None
    """Your test data, or an out-of-distribution set."""
    holdout: Annotated[Positive, Field(lt=1)] = 0.2
    """Share of `train` that is held out as the test split when `test` is not given."""
    holdout_seed: Integer = 0
    """Seed of that choice."""
    task: Literal["classification", "regression"] | None = None
    """What the targets are; by default regression if any has a fractional part."""
    layout: Layout = "auto"
    """Order of an image array's axes; `raw` takes numbers as they are, neither as images nor, in a
    CSV file, standardised."""
    image_size: tuple[Count, Count] | None = None
    """Resize images to this height and width (one number for both); by default the commonest."""
    channels: Annotated[Integer, AfterValidator(_grey_or_rgb)] | None = None
    """Make images grey (1) or RGB (3); by default as they are stored."""
    white_level: Positive | None = None
    """The value of white where pixels are not bytes, such as 4095 for 12 bits; by default 1, 255
    or 65,535, by their range."""
    target: list[str] = Field(default_factory=list)
    """The column of a CSV file to predict; for regression, one or a list."""
    ignore: list[str] = Field(default_factory=list)
    """Columns of a CSV file that are no inputs."""
    categorical: list[str] = Field(default_factory=list)
    """Columns of a CSV file to read as categories, such as numeric codes."""
    decimal: Mark | None = None
    """Decimal mark of the CSV files; by default the one that their numbers show."""
    delimiter: Delimiter | None = None
    """Delimiter of the CSV files, or `tab` or `space`; by default the one in the header."""
    encoding: Annotated[str, AfterValidator(encoding_named)] | None = None
    """Encoding of the CSV files; by default UTF-8, Windows-1252, or what their first bytes say."""

    @field_validator("target", "ignore", "categorical", mode="before")
    @classmethod
    def _accept_one_column(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | int | float) else value

    @field_validator("train", "test", mode="before")
    @classmethod
    def _accept_a_path(cls, value: Any) -> Any:
        return {"inputs": value} if isinstance(value, str | int) else value

    @field_validator("image_size", mode="before")
    @classmethod
    def _accept_one_side(cls, value: Any) -> Any:
        return (value, value) if isinstance(value, int | str) else value

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if not (self.official or self.train or self.test):
            raise ValueError("give the path of your data as train, test or both")
        own_keys = self.model_dump(exclude={"title", "label", "credit"}, exclude_defaults=True)
        if self.official and own_keys.keys() != {"official"}:
            key = next(key for key in own_keys if key != "official")
            raise ValueError(f"{key} is for your own data, which needs a name of its own")
        return self
