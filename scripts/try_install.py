"""Install hifrac into a new environment outside the checkout, with no extras, and predict with it.

It uses the Python that runs it, so run it with each version that matters.
"""

import argparse
import os
import subprocess
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["wheel", "git"], help="a wheel built here, or this repository's HEAD")
    source = parser.parse_args().source
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        venv.create(folder / "venv", with_pip=True, symlinks=os.name != "nt")
        programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")

        def run(program: str, *arguments: str | Path) -> None:
            subprocess.run([programs / program, *arguments], cwd=folder, check=True)

        requirement = f"git+{ROOT.as_uri()}"
        if source == "wheel":
            run("pip", "wheel", "--quiet", "--no-deps", ROOT)
            requirement = str(next(folder.glob("hifrac-*.whl")))
        run("pip", "install", "--quiet", requirement)
        run("hifrac", "predict", ROOT / "examples" / "skyserver_simulated.csv", "-o", "masses.fits")
        run("hifrac", "evaluate", ROOT / "examples" / "survey_simulated.csv", "-o", "report")
        run(
            "python",
            "-c",
            "import hifrac, sys; assert hifrac.read('masses.fits')['log_mhi_p50'].min() > 5; print(sys.version)",
        )


if __name__ == "__main__":
    main()
