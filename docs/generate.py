"""Writes the files that follow from the models. `make generated` runs it, and a test checks that they are current."""

from pathlib import Path

from prereg.artifacts import formats

ROOT = Path(__file__).resolve().parents[1]


def generated_files() -> dict[str, bytes]:
    """Each file's content, by its path in the repository."""
    return {f"artifacts/schemas/{name}.schema.json": formats.generated(name) for name in formats.MODELS}


if __name__ == "__main__":
    for name, content in generated_files().items():
        (ROOT / name).write_bytes(content)
