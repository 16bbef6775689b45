"""Block keywords on MSRC."""

from harness import Bench, kscm, main, report


def _masks(bench: Bench) -> tuple[object, ...]:
    return "--masks", bench.data / "msrc/masks", "--keywords", bench.data / "msrc/keywords.txt"


def default(bench: Bench) -> None:
    train, test, model = bench.data / "msrc/train", bench.data / "msrc/test", bench.scratch / "model.kscm"
    report(
        "train with masks",
        f"{kscm('train', train, '-o', model, *_masks(bench), '--seed', bench.seed).seconds:.1f} s",
    )
    summary = bench.evaluate(test, "--model", model, *_masks(bench))
    report("Labelled test pixels that are right", f"{summary['pixel_accuracy']:.1%}", "at least 85%")
    report("  test images whose topic is right", f"{summary['accuracy']:.1%}")
    ours, theirs = (
        kscm("annotate", model, test, "-o", bench.scratch / "out").seconds,
        bench.peer("dinov2_probe", train, test).seconds,
    )
    report(
        f"annotate ({ours:.1f} s) over the DINOv2 probe ({theirs:.1f} s)",
        f"{ours / theirs:.2f}",
        "at most 0.5",
    )


def deep(bench: Bench) -> None:
    summary = bench.evaluate(
        bench.data / "msrc/train", "--test", bench.data / "msrc/test", *_masks(bench), "--preset", "deep"
    )
    report(
        "Labelled test pixels that are right, --preset deep",
        f"{summary['pixel_accuracy']:.1%}",
        "at least 90%",
    )


if __name__ == "__main__":
    main(__doc__, default, deep)
