"""Draws groups of horizontal bars as SVG."""

from html import escape

Groups = dict[str, dict[str, float]]  # Seconds, by workload and then by side.

COLOURS = ("#999999", "#0072b2", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#d55e00")
WIDTH, LEFT, LONGEST, ROW, GAP = 720, 270, 400, 19, 15


def draw(title: str, groups: Groups) -> str:
    scale = LONGEST / max(max(bars.values()) for bars in groups.values())
    sides = list(dict.fromkeys(side for bars in groups.values() for side in bars))
    lines, y = [f'<text x="10" y="20" font-size="14">{escape(title)}</text>'], 36
    for name, bars in groups.items():
        lines.append(f'<text x="10" y="{y + 12}" font-weight="bold">{escape(name)}</text>')
        for side, seconds in bars.items():
            length, colour = round(seconds * scale), COLOURS[sides.index(side) % len(COLOURS)]
            lines += [
                f'<text x="{LEFT - 6}" y="{y + 12}" text-anchor="end">{escape(side)}</text>',
                f'<rect x="{LEFT}" y="{y}" width="{length}" height="16" fill="{colour}"/>',
                f'<text x="{LEFT + length + 5}" y="{y + 12}">{seconds:.2f}</text>',
            ]
            y += ROW
        y += GAP
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y}" '
        'font-family="sans-serif" font-size="12">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{WIDTH}" height="{y}" fill="#fff"/>',
    ]
    return "\n".join([*head, *lines, "</svg>\n"])
