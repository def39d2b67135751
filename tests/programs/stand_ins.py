"""Pretend cards for the Herd that `make stand-ins` builds. See tests/stand-ins/README.md."""

from lans import SCRIPTS


class Cards:
    """The cards of one PC."""

    def __init__(self, folder):
        self.folder = folder

    def set(self, name, value, card=""):
        """For one card, or for all. A running program sees the change at once."""
        path = self.folder / str(card) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_text(f"{value}\n")
        path.with_suffix(".new").rename(path)

    def events(self, kind):
        """The process and the other words of each event of this kind."""
        path = self.folder / "events"
        lines = [line.split() for line in (path.read_text() if path.exists() else "").splitlines()]
        return [(int(words[0]), *words[2:]) for words in lines if words[1] == kind]


def use_stand_ins(shell, herd_bin):
    build = herd_bin.parent / "build/stand-ins"
    assert (build / "bin/herd").exists(), "run `make stand-ins`"
    shell.env.update(HERD_BUILD=str(build), PATH=f"{build}/bin:{shell.env['PATH']}")


def give_cards(shell, count=2):
    """Gives this PC cards, in the folder `gpus`."""
    cards = Cards(shell.cwd / "gpus")
    cards.set("count", count)
    cards.set("name", "here")
    (cards.folder / "nvidia-smi").symlink_to(SCRIPTS / "pretend-nvidia-smi")
    shell.env.update(PRETEND_GPUS=str(cards.folder), PATH=f"{cards.folder}:{shell.env['PATH']}")
    return cards
