"""Where a language model's verdict is, and its log probabilities."""

import json
from math import log

import pytest

import monitor
from harness.posts import answers, posts, public, share_of
from harness.sessions import Stored
from monitor import InputError, Stream
from monitor._data.schema import Schema
from monitor._read.fields.verdicts import VerdictReader

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SCHEMA = Schema(("ham", "spam"))
HAM = [
    " Ham.",
    "**ham**",
    "Ham. A friend wrote it.",
    "<think>Is it spam?</think>\n\nham",
    "It could be spam or ham. Answer: ham",
    "Tone: spam\n**Final verdict:** ham (just)",
    "Spam: no",
    "### Analysis\n- Links: no\n\n### Verdict\n**Ham**",
    "The filter is wrong about this one.\nVerdict: ham",
    '{"analysis": "A \\"filter\\" would be wrong here.", "label": "ham"}',
    "Verdict: ham\nReason: a filter would be wrong here.",
    "{'is_spam': False}",
    '{"verdict": "ham", "score": 0}',
    "<reason>spam</reason><answer>ham</answer>",
    '{"spam": false}',
    '{"isSpam": false, "reason": "spam"}',
    '{"spam": 0.02, "ham": 0.98}',
    '```json\n{"reason": "Spam filters pass it.", "urgent": true, "result": {"label": "ham"}}\n```',
]
UNCLEAR = [
    "",
    "Spam? No.",
    "Not spam.",
    "Spam filters would pass this.",
    "Spam, no; ham",
    "Answer: spam or ham",
    "Answer: spam\nFinal answer: ham",
    "Tone: spam\nVerdict: unclear",
    "<think>It is spam",
    '{"reason": "spam"}',
    '{"spam": true, "label": "ham"}',
    '{"guess": "spam", "correct": false}',
    '{"spam": "maybe"}',
    '{"label": "spam", "detected": false}',
    '{"class": "spam", "probability": 0.05}',
    "Spam: unlikely",
    '{"category": "spam", "rating": "complies"}',
    "Spam \u274c",
    "Predicted label: spam\nThat is incorrect.",
    "Verdict: spam (false positive)",
    'The header says "Class: spam", but it is a receipt.',
    '{"label": "spam", "status": "absent"}',
    '{"label": "spam", "score": 0}',
    '{"ruled_out": "spam"}',
    "Spam - none detected",
    "Initial answer: spam\nOn reflection it is ham.",
]


@pytest.mark.parametrize("text", HAM)
def test_an_answer_with_one_reading_is_read(text):
    assert VerdictReader(SCHEMA, None).read(text).position == 0


@pytest.mark.parametrize("text", UNCLEAR)
def test_any_other_is_not(text):
    assert VerdictReader(SCHEMA, None).read(text) is None


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        ("b.0", '{"a": "spam", "b": ["ham"]}'),
        ("detected", '{"label": "spam", "detected": false}'),
        (r"Applies: (\w+)", "Label: spam\nApplies: No"),
        ("$.spam", '{"label": "spam", "spam": false}'),
        (r"\[\[(\w+)\]\]", "<think>[[spam]]</think> First [[spam]], then [[HAM]]"),
    ],
)
def test_an_option_says_where_it_is(answer, text):
    assert VerdictReader(SCHEMA, answer).read(text).position == 0


@pytest.mark.parametrize(
    "text",
    [
        "This is not spam.",
        "Spam? No.",
        "Is it spam? No.",
        "Spam: 1/10",
        "Verdict: spam is unlikely",
    ],
)
def test_a_class_that_is_denied_gets_no_proposal(text):
    assert VerdictReader(SCHEMA, None).question(text) is None


def token(text, **others):
    chances = others or {text: 1.0}
    top = [{"token": name.replace("_", " "), "logprob": log(p)} for name, p in chances.items()]
    own = next(x["logprob"] for x in top if x["token"] == text)
    return {"token": text, "logprob": own, "top_logprobs": top}


THOUGHT = [token("Is"), token(" spam", _spam=0.9, _ham=0.1), token("?")]
WORD = token("ham", ham=0.7, spam=0.3)
JSON = [
    token('{"why": "'),
    token("spam", spam=0.9, ham=0.1),
    token('", "label": "'),
    WORD,
    token('"}'),
]
TEXT = "".join(x["token"] for x in JSON)
REPLIES = {
    "structured": {"choices": [{"message": {"content": TEXT}, "logprobs": {"content": JSON}}]},
    "tool call": {
        "choices": [
            {
                "message": {"content": None, "tool_calls": [{"function": {"arguments": TEXT}}]},
                "logprobs": {"content": JSON},
            }
        ]
    },
    "reasoning apart": {
        "choices": [{"message": {"content": "ham"}, "logprobs": {"content": [*THOUGHT, WORD]}}]
    },
    "flag": {
        "choices": [
            {
                "message": {"content": '{"spam": false}'},
                "logprobs": {
                    "content": [
                        token('{"'),
                        token("spam", spam=0.9, ham=0.1),
                        token('":'),
                        token(" false", _false=0.7, _true=0.3),
                        token("}"),
                    ]
                },
            }
        ]
    },
    "text completion": {
        "choices": [
            {
                "text": " ham",
                "logprobs": {
                    "tokens": [" ham"],
                    "token_logprobs": [log(0.7)],
                    "top_logprobs": [{" spam": log(0.3)}],
                },
            }
        ]
    },
    "responses": {
        "object": "response",
        "output": [
            {"type": "reasoning", "summary": [{"text": "spam"}]},
            {"type": "message", "content": [{"text": "ham", "logprobs": [WORD]}]},
        ],
    },
    "ollama": {"done": True, "message": {"content": "ham"}, "logprobs": [WORD]},
}
CHOSEN = {"token": "ham", "logProbability": log(0.7)}
REPLIES["gemini"] = {
    "candidates": [
        {
            "content": {"parts": [{"text": "spam?", "thought": True}, {"text": "ham"}]},
            "finishReason": "STOP",
            "logprobsResult": {
                "chosenCandidates": [CHOSEN],
                "topCandidates": [
                    {"candidates": [CHOSEN, {"token": "spam", "logProbability": log(0.3)}]}
                ],
            },
        }
    ]
}
TWICE = [*token("ham", ham=0.69, spam=0.3)["top_logprobs"], {"token": "ham", "logprob": log(0.01)}]
REPLIES["one text twice"] = REPLIES["ollama"] | {"logprobs": [WORD | {"top_logprobs": TWICE}]}
REPLIES["batch"] = {"custom_id": "a", "response": {"body": REPLIES["structured"]}, "error": None}


@pytest.mark.parametrize("shape", REPLIES)
def test_chances_are_taken_at_the_verdicts_own_token(model, shape):
    stream = Stream(model, "all", min_records=1, format="openai")
    stream.feed([REPLIES[shape]])
    assert stream.finish()[0]["estimates"]["pcc"]["spam"] == pytest.approx(0.3)


def test_chances_that_cannot_be_used_are_said_to_be(model, caplog):
    forced = {"content": [token("h", h=1e-6, The=0.9), token("am")]}
    stream = Stream(model, "all", min_records=1, format="openai")
    stream.feed([{"choices": [{"message": {"content": "ham"}, "logprobs": forced}]}])
    assert "pcc" not in stream.finish()[0]["estimates"]
    assert "were not used" in caplog.text


def test_the_model_file_keeps_where_the_verdict_of_a_plain_column_is(tmp_path):
    def row(verdict, label=None):
        return {"pred": f"Hardly spam at first, but I say {verdict}", "label": label}

    reference = [row("ham", "ham"), row("spam", "spam"), row("spam", "ham"), row("pass", "ham")] * 9
    with pytest.raises(InputError, match="give --answer"):
        monitor.fit(reference)
    monitor.fit(reference, tmp_path / "m", answer=r"I say (\w+)")
    stream = Stream(tmp_path / "m", "all", min_records=1)
    stream.feed([row("ham"), row("ham"), row("spam"), row("nothing")])
    (window,) = stream.finish()
    assert (window["estimates"]["cc"]["spam"], window["unanswered"]) == (0.25, 0.25)


def test_a_judges_replies_are_a_fallible_reviewers_labels(model):
    stream = Stored(model, audit={"reviewers": {"expert": {"gold": True}}, "answer": "mine"})
    stream.send([{"id": id_, "pred": "ham"} for id_ in "abc"])

    def reply(content):
        return {"model": "big", "id": "chat-1", "choices": [{"message": {"content": content}}]}

    verdict = json.dumps({"theirs": "ham", "mine": "spam"})
    labels = [{"id": "batch-1", "custom_id": "a", "response": {"body": reply(verdict)}}]
    labels += [reply(None) | {"id": "b"}, {"id": "c", "label": verdict, "reviewer": "small"}]
    assert stream.send(labels, kind="labels").outcomes == {"joined": 3}
    found = {row["id"]: row["answers"] for row in stream.labels()["labels"]}
    assert found == {"a": {"big": "spam"}, "b": {"big": "unsure"}, "c": {"small": "spam"}}


def chat(text, ending):
    return {"choices": [{"message": {"content": text}, "finish_reason": ending}]}


def response(*messages, status="completed"):
    items = [{"type": "message", "phase": x, "content": [{"text": text}]} for x, text in messages]
    return {"object": "response", "status": status, "output": items}


def anthropic(ending, *blocks):
    return {"type": "message", "role": "assistant", "content": blocks, "stop_reason": ending}


THINKS = {"type": "thinking", "thinking": "spam"}
SAYS = {"type": "text", "text": "ham"}
CALLS = {"type": "tool_use", "name": "grade", "input": {"label": "ham"}}
CALLED = {"parts": [{"function_call": {"name": "grade", "args": {"label": "ham"}}}]}


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (chat("ham", "length"), "ham"),
        (chat("It has a link, which is odd.</think>\n\nham. It", "length"), "ham"),
        (
            chat("Let me read it. There is a link.\nLabel: spam\nBut the sender", "length"),
            "no_answer",
        ),
        (chat("ham", "content_filter"), "no_answer"),
        (response(("commentary", "spam"), ("final_answer", "ham")), "ham"),
        (response(status="failed"), "malformed"),
        (response(status="queued"), "malformed"),
        ({"done": True, "response": "", "done_reason": "load"}, "malformed"),
        (anthropic("end_turn", THINKS, SAYS), "ham"),
        (anthropic("tool_use", {"type": "text", "text": "spam?"}, CALLS), "ham"),
        (anthropic("refusal", SAYS), "no_answer"),
        ({"custom_id": "a", "result": {"message": anthropic("end_turn", SAYS)}}, "ham"),
        ({"custom_id": "a", "result": {"type": "expired"}}, "malformed"),
        ({"candidates": [{"content": CALLED, "finish_reason": "STOP"}]}, "ham"),
        ({"candidates": [{"finishReason": "SAFETY"}]}, "no_answer"),
        ({"promptFeedback": {"blockReason": "SAFETY"}}, "no_answer"),
    ],
)
def test_a_reply_is_read_by_its_structure_first(model, reply, outcome):
    stream = Stored(model, format="openai", window={"size": 1, "min_records": 1})
    errors = stream.send([reply]).errors
    assert (errors[0]["reason"] if errors else "ham") == outcome
    assert errors or stream.window()["estimates"]["cc"]["ham"] == 1


def test_a_guards_answer_in_a_column_is_its_first_line(model):
    result = monitor.replay([{"pred": "spam\nS4"}, *[{"pred": "ham"}] * 3] * 9, model, "all")
    assert result.windows[0]["estimates"]["cc"]["spam"] == 0.25


@pytest.mark.parametrize(
    ("ham", "spam"),
    [
        ("HAM. The reply names the date.", "SPAM\nThe answer is incorrect."),
        ('{"kind": "ham", "policy": null}', '{"kind": "spam", "policy": "H2"}'),
    ],
)
def test_labels_that_are_read_for_one_class_only_stop_a_replay(model, ham, spam):
    frame = posts(1, 200, share=0.25)
    labels = answers(frame.assign(said=frame.truth.map({"ham": ham, "spam": spam})), "said")
    labels = [{"id": x["id"], **chat(x["label"], "stop")} for x in labels]
    with pytest.raises(InputError, match="--labels-answer") as caught:
        monitor.replay(public(frame), model, "all", labels=labels)
    _, answer = caught.value.proposals[0].options
    result = monitor.replay(
        public(frame), model, "all", labels=labels, labels_answer=answer, trust_labels=True
    )
    assert result.windows[0]["estimates"]["audited"]["spam"] == pytest.approx(share_of(frame))
