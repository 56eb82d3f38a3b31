"""The options on each form, under their headings. All come from the options' own definitions."""

from app.usecases.inputs import READING, ROLES, inputs_of
from app.usecases.job_requests import TrainOptions
from app.usecases.options import EvaluateOptions, ScoreOptions
from gmm import DetectorOptions, FitOptions

_FILE = {"Reading the file": READING}

TRAINING = {
    "Columns": ROLES,
    "Flags": inputs_of(DetectorOptions, but=[*FitOptions.model_fields, *ROLES, *READING]),
    **_FILE,
    "Mixture": {name: inputs_of(DetectorOptions)[name] for name in FitOptions.model_fields},
    "Version": inputs_of(TrainOptions, but=[*DetectorOptions.model_fields, "dry_run"]),
}
SCORING = {"Flags": inputs_of(ScoreOptions, but=["explain", "outputs"]), **_FILE}
EVALUATION = {"Labels": inputs_of(EvaluateOptions, but=["labels", "false_alarm_rates"]), **_FILE}

# The options that a preview offers as each column's role.
ROLE_NAMES = {
    "numeric": "number",
    "categorical": "category",
    "ignore": "left out",
    "time_column": "time",
    "entity_column": "entity",
    "label_column": "label",
    "group_column": "group",
    "weight_column": "weight",
    "id_column": "id",
}
