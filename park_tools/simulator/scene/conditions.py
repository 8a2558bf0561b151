"""How a car park is built, painted and lit. The defaults describe a clean concrete garage."""

from dataclasses import dataclass

from numpy.random import Generator

ENTRANCE_PROBABILITIES = {"closed": 0.46, "tee": 0.31, "open": 0.16, "dashed": 0.07}
SEPARATOR_PROBABILITIES = {"line": 0.63, "stub": 0.12, "dashed": 0.06, "double": 0.1, "hairpin": 0.09}
FLOOR_PROBABILITIES = {"concrete": 0.55, "coated": 0.18, "brick": 0.2, "grass": 0.07}
INDOOR_LIGHT_PROBABILITIES = {"even": 0.68, "night": 0.14, "glare": 0.18}
OUTDOOR_LIGHT_PROBABILITIES = {
    "even": 0.2,
    "shadows": 0.42,
    "night": 0.1,
    "glare": 0.1,
    "rain": 0.1,
    "fog": 0.04,
    "snow": 0.04,
}
CEILING_M = 2.8
MIN_GLOSSY = 0.3
MIN_WORN = 0.15


@dataclass(frozen=True)
class MarkingStyle:
    """How the slots are painted. `entrance` and `separator` are keys of the probability tables above."""

    entrance: str = "closed"
    separator: str = "line"
    rear_line: bool = True
    yellow: bool = False
    width_m: float = 0.13
    tee_m: float = 0.4  # the length of each arm of a T
    pair_gap_m: float = 0.3  # between the two lines of a double separator
    opacity: float = 0.85
    wear: float = 0.08  # the standard deviation of the opacity, as a share of it

    @classmethod
    def sample_random(cls, random: Generator) -> "MarkingStyle":
        """Return a random style."""
        separator = _sample_key(SEPARATOR_PROBABILITIES, random)
        entrance = {"hairpin": "open", "stub": "tee"}.get(separator, _sample_key(ENTRANCE_PROBABILITIES, random))
        return cls(
            entrance,
            separator,
            rear_line=separator != "stub" and random.random() < 0.7,
            yellow=random.random() < 0.28,
            width_m=random.uniform(0.08, 0.21),
            tee_m=random.uniform(0.2, 0.65),
            pair_gap_m=random.uniform(0.22, 0.42),
            opacity=random.uniform(0.3, 1.05),
            wear=random.uniform(0, 0.55) ** 2,
        )


@dataclass(frozen=True)
class Conditions:
    """The appearance of a car park. `floor` and `light` are keys of the probability tables above."""

    plain: bool = True  # no stains, repairs, clutter, kerbs, sunlight or mirror images in the floor
    indoors: bool = True
    floor: str = "concrete"
    gloss: float = 0.12  # from 0 to 1
    light: str = "even"
    markings: MarkingStyle = MarkingStyle()

    @classmethod
    def sample_random(cls, random: Generator) -> "Conditions":
        """Return random conditions that are not `plain`."""
        indoors = random.random() < 0.52
        light = _sample_key(INDOOR_LIGHT_PROBABILITIES if indoors else OUTDOOR_LIGHT_PROBABILITIES, random)
        if light == "rain":
            gloss = random.uniform(0.4, 0.9)
        else:
            gloss = random.uniform(0.15, 1.0) ** 1.5 if indoors else random.uniform(0.05, 0.35) ** 2
        floor = _sample_key(FLOOR_PROBABILITIES, random)
        return cls(False, indoors, floor, gloss, light, MarkingStyle.sample_random(random))

    @property
    def tags(self) -> list[str]:
        """The groups by which `park eval --by-group` reports its metrics."""
        style = self.markings
        tags = [f"entrance {style.entrance}", f"separator {style.separator}"]
        tags.append("paint yellow" if style.yellow else "paint white")
        if style.wear >= MIN_WORN:
            tags.append("paint worn")
        tags.append(f"floor {self.floor}")
        if self.gloss >= MIN_GLOSSY:
            tags.append("floor glossy")
        return [*tags, "place indoors" if self.indoors else "place outdoors", f"light {self.light}"]


def _sample_key(probabilities: dict[str, float], random: Generator) -> str:
    return str(random.choice(list(probabilities), p=list(probabilities.values())))
