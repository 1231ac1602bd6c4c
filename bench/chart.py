"""Bars of speed relative to the fastest peer, as SVG that reads on light and dark pages."""

from html import escape

from race import Race

WIDTH, LABELS, BAR, LINE = 720, 150, 300, 22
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
    size = f'width="{WIDTH}" height="{y + 60}" viewBox="0 0 {WIDTH} {y + 60}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img"><style>{STYLE}</style>'
    return "\n".join([head, *shapes, "</svg>\n"])
