"""A bar chart of speed-ups, as a small SVG file."""


def write_chart(path, speedups, label):
    """`speedups` maps each name to its ratios by mode. The chart keeps their order."""
    import matplotlib
    from matplotlib.figure import Figure

    modes = list(dict.fromkeys(mode for ratios in speedups.values() for mode in ratios))
    height = 0.8 / len(modes)
    # Text stays text, and the ids are the same on every run.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}):
        size = 6.4, 0.9 + len(speedups) * (0.05 + 0.15 * len(modes))
        figure = Figure(size, layout="constrained")
        axes = figure.subplots()
        for at, mode in enumerate(modes):
            found = {row: r[mode] for row, r in enumerate(speedups.values()) if mode in r}
            places = [row - 0.4 + (at + 0.5) * height for row in found]
            bars = axes.barh(places, list(found.values()), height, label=mode)
            axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_yticks(range(len(speedups)), list(speedups))
        axes.set(xlabel=label, ylim=(len(speedups) - 0.5, -0.5))
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=len(modes), frameon=False)
        figure.savefig(path, format="svg", metadata={"Date": None, "Creator": None})
