"""The dtype of ids and labels, which is the same under every pandas."""

import numpy as np
import pandas as pd

# This is pandas 3's "str". Under pandas 2 that name would turn a missing value into "nan".
TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
