"""Speed beside the peers, as SVG that reads on light and dark pages."""

from html import escape
from math import log

from race import Race

WIDTH, LABELS, BAR, LINE, PLOT = 720, 150, 300, 22, 240
COLOURS = {"tfcc": "#1f7ae0", "torch": "#e0701f"}
STYLE = "text{font:12px sans-serif;fill:#767f89}rect{fill:#1f7ae0}path{stroke:#9aa4af}"


def duration(seconds: float) -> str:
    for unit, size in ("s", 1.0), ("ms", 1e-3):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} us"


def chart(races: list[Race], caption: str) -> str:
    shapes, y, unit = [], 0, BAR / max(1, *(race.ratio() for race in races))
    for race in races:
        y += LINE
        length = unit * race.ratio()
        ours, theirs = (duration(race.figures[name].seconds) for name in ("tfcc", race.rival()))
        figures = f"{race.ratio():.1f}: {ours}, and {race.rival()} {theirs}"
        shapes += [
            f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(race.name)}</text>',
            f'<rect x="{LABELS}" y="{y - 12}" width="{length:.0f}" height="15"/>',
            f'<text x="{LABELS + max(length, unit) + 6:.0f}" y="{y}">{figures}</text>',
        ]
    shapes += [
        f'<path d="M{LABELS + unit:.0f} 4V{y + 10}"/>',
        f'<text x="8" y="{y + 30}">Times as fast as the fastest peer, which the line marks.</text>',
        f'<text x="8" y="{y + 48}">{escape(caption)}</text>',
    ]
    return picture(shapes, y + 60)


def picture(shapes: list[str], height: int) -> str:
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img"><style>{STYLE}</style>'
    return "\n".join([head, *shapes, "</svg>\n"])


def scaling_panel(name: str, races: list[Race]) -> list[str]:
    """Both axes are logarithmic, so that a straight diagonal is perfect scaling."""
    alone, most = races[0].figures["tfcc"].seconds, max(2, races[-1].cores)
    speeds = {who: [alone / race.figures[who].seconds for race in races] for who in COLOURS}
    every = [speed for line in speeds.values() for speed in line]
    low, high = min(every), max(most, *every)

    def point(cores: float, speed: float) -> tuple[int, int]:
        height = log(speed / low, high / low)
        return round(30 + PLOT * log(cores, most)), round(30 + PLOT * (1 - height))

    (left, bottom), (right, top) = point(1, 1), point(most, most)
    shapes = [
        f'<text x="30" y="18">{escape(name)}</text>',
        f'<path d="M{left} {bottom}L{right} {top}" stroke-dasharray="3"/>',
    ]
    for who, line in speeds.items():
        points = [point(race.cores, speed) for race, speed in zip(races, line, strict=True)]
        listed, (x, y) = " ".join(f"{x},{y}" for x, y in points), points[-1]
        shapes += [
            f'<polyline points="{listed}" fill="none" stroke="{COLOURS[who]}" stroke-width="2"/>',
            f'<text x="{x + 4}" y="{y + 4}">{who} {line[-1]:.1f}</text>',
        ]
    for race in races:
        x = point(race.cores, 1)[0]
        shapes.append(f'<text x="{x}" y="{PLOT + 50}" text-anchor="middle">{race.cores}</text>')
    return shapes


def scaling_chart(networks: dict[str, list[Race]], caption: str) -> str:
    shapes, height = [], (len(networks) + 1) // 2 * (PLOT + 70)
    for i, (name, races) in enumerate(networks.items()):
        corner = f"{i % 2 * WIDTH // 2} {i // 2 * (PLOT + 70)}"
        shapes += [f'<g transform="translate({corner})">', *scaling_panel(name, races), "</g>"]
    legend = "Speed by cores, as a multiple of tfcc's on one. The dashes mark perfect scaling."
    shapes += [
        f'<text x="8" y="{height + 10}">{legend}</text>',
        f'<text x="8" y="{height + 28}">{escape(caption)}</text>',
    ]
    return picture(shapes, height + 40)
