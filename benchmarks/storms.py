"""False alarms in a storm unlike anything in the history, with and without the simulated null.

python benchmarks/storms.py
"""

from unittest.mock import patch

from cases import first_storms

from dpm.detect.methods import Evidence

if __name__ == "__main__":
    print("| Scene | Above 2.33 | Above 3.09 | Above 2.33 without the simulated null |")
    for case in first_storms():
        result = case.map()
        with patch.object(Evidence, "simulated_null", lambda *_: []):
            unguarded = case.flagged(case.map(), 2.33)
        shares = (case.flagged(result, 2.33), case.flagged(result, 3.09), unguarded)
        print(f"| {case.stack.sizes['pair']} pairs | {' | '.join(f'{s:.2%}' for s in shares)} |")
