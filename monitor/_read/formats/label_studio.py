"""Label Studio's exports and webhooks, as labels."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from monitor._data.faults import Fault, Faults, Reason
from monitor._data.names import is_blank, spelling
from monitor._data.schema import FieldMap
from monitor._read.files.rows import Rows

RECORD_ID = "record_id"
"""A task's data cannot call it ``id``, which one export overwrites with the task's number."""
QUEUE = "queue"
"""In a task's data: the reviewer that it was written for."""
RECOGNISED_BY = ("annotation_id", "annotations", "action", "project")
_ANSWERED = ("ANNOTATION_CREATED", "ANNOTATION_UPDATED", "ANNOTATIONS_CREATED")
_NO_ID = f"its task has no {RECORD_ID}; import the tasks from `review --format label-studio`"


class Annotation(NamedTuple):
    row: int
    updated: str = ""
    id: Any = None
    label: Any = None
    skipped: str | None = None
    retract: bool = False
    reviewer: str | None = None
    key: str | None = None
    problem: str | None = None


def is_from(rows: Rows) -> bool:
    if rows.is_table:
        return bool(rows.column("annotation_id") and rows.column("annotator"))
    if rows.column("annotation_id"):
        return bool(rows.column("annotator"))
    is_export = rows.column("annotations") and rows.column("data")
    return bool(is_export or (rows.column("action") and rows.column("project")))


def annotations_in(
    rows: Rows, given: FieldMap, faults: Faults, takes_several: bool
) -> Iterator[Annotation]:
    """Each row's annotations. An unanswered task has none, nor has a webhook about other things."""
    id_key = str(given.get("id") or RECORD_ID)
    control = str(given.get("label") or "")
    keys = ("annotation", "task", "data", "annotator", "updated_at", "id", QUEUE, id_key)
    columns = {key: rows.column(key) for key in (*RECOGNISED_BY, *keys, control or "label")}
    for row in (row for row in range(len(rows)) if row not in faults):
        message = {key: x[row] for key, x in columns.items() if x and not is_blank(x[row])}
        if rows.is_table:  # there, an id that the task's data had is kept
            message.setdefault(id_key, message.get("id"))
        try:
            annotations = list(_RowReader(row, id_key, control, takes_several).read(message))
        except (TypeError, KeyError, AttributeError):
            faults[row] = Fault(Reason.MALFORMED, "it is not shaped as Label Studio's are")
            continue
        for annotation in annotations:
            if annotation.problem:
                faults[row] = Fault(Reason.BAD_FIELD, annotation.problem)
            else:
                yield annotation


class _RowReader(NamedTuple):
    row: int
    id_key: str
    control: str
    """The name of the choices that hold the class, if the user has said."""
    takes_several: bool
    """Then a submitted answer without a choice says that the record has no label."""

    def read(self, message: Mapping[str, Any]) -> Iterator[Annotation]:
        action = message.get("action")
        if action == "ANNOTATIONS_DELETED":
            for annotation in message["annotations"]:
                yield Annotation(self.row, retract=True, key=spelling(annotation["id"]))
        elif action in _ANSWERED:
            tasks = {task["id"]: task for task in _listed(message["task"])}
            for annotation in _listed(message["annotation"]):
                yield self._of_results(annotation, tasks[annotation["task"]]["data"])
        elif action is None and "data" in message:
            yield from (
                self._of_results(x, message["data"]) for x in message.get("annotations", ())
            )
        elif "annotation_id" in message:
            label = message.get(self.control or "label")
            choices = label["choices"] if isinstance(label, dict) else _listed(label)
            about = {"id": message["annotation_id"], "completed_by": message.get("annotator")}
            yield self._of_choices(
                about | {"updated_at": message.get("updated_at")}, message, choices
            )

    def _of_results(self, annotation: Mapping[str, Any], data: Mapping[str, Any]) -> Annotation:
        controls = {
            result["from_name"]: result["value"]["choices"]
            for result in annotation["result"]
            if result.get("type") == "choices" and not annotation.get("was_cancelled")
        }
        name = self.control or "label"
        if len(controls) > 1 and name not in controls and not self.control:
            problem = "it has several sets of choices; name one in `audit.fields.label`"
            return Annotation(self.row, problem=problem)
        if len(controls) == 1 and not self.control:
            (name,) = controls
        return self._of_choices(annotation, data, controls.get(name, []))

    def _of_choices(
        self, annotation: Mapping[str, Any], data: Mapping[str, Any], choices: list[Any]
    ) -> Annotation:
        is_packed = any(str(choice).startswith('{"choices"') for choice in choices)
        label = choices[0] if choices else None
        if self.takes_several and not (is_packed or annotation.get("was_cancelled")):
            label = choices
        elif not self.takes_several and (len(choices) > 1 or is_packed):
            return Annotation(
                self.row, problem="it has several choices, and a record has one class"
            )
        if is_blank(id_ := data.get(self.id_key)):
            return Annotation(self.row, problem=_NO_ID)
        user = annotation.get("completed_by")
        user = user["id"] if isinstance(user, dict) else user
        names = (spelling(x) for x in (data.get(QUEUE), user) if not is_blank(x))
        return Annotation(
            row=self.row,
            updated=spelling(annotation.get("updated_at") or ""),
            id=id_,
            label=label,
            skipped="unsure" if label is None else None,
            reviewer="/".join(names),
            key=spelling(annotation["id"]),
        )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
