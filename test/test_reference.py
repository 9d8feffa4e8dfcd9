import runpy
from pathlib import Path


def test_the_reference_is_current(qgis):
    script = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["render_page"](), (
        "run scripts/reference.py"
    )
