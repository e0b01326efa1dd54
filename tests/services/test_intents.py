from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from worker.call.vocabulary import Intent
from worker.cli.options import MODEL_DIR
from worker.graph.schema import Parameter
from worker.services.intents import english, values
from worker.services.intents.router import EmbeddedRouter


def edge(condition, **parameters):
    return Intent("edge", condition, parameters)


TEXT, INTEGER, NUMBER = Parameter(), Parameter(type="integer"), Parameter(type="number")
SIZE = Parameter(allowed_values=["small", "large", "extra_large"])
IDENTITY = [edge("The caller confirms their identity"), edge("The caller is someone else")]
PAYMENT = [
    edge("The caller gives a date", promised_date=TEXT),
    edge("The caller says they have already paid"),
]
LIBRARY = [
    edge("The caller wants to renew a book"),
    edge("The caller has lost their library card"),
    edge("The caller asks about opening hours"),
]


@pytest.fixture(scope="module")
def router():
    return EmbeddedRouter(MODEL_DIR)


@pytest.mark.parametrize(
    "asked",
    ["Hello. Am I speaking to Asha Rao?", "[prompt] Confirm you are speaking to Asha Rao.", "Am I spea", ""],
)
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("yes", (0, {})),
        ("Yes, speaking.", (0, {})),
        ("Yes, this is Asha.", (0, {})),
        ("no", (1, {})),
        ("Sorry, you have the wrong number.", (1, {})),
        ("No, I'm her brother.", (1, {})),
        ("who wants to know", None),
        ("Hold on.", None),
        ("Hello.", None),
    ],
)
def test_identity(router, asked, reply, expected):
    assert router.choose(asked, reply, IDENTITY) == expected


@pytest.mark.parametrize(("name", "expected"), [("Asha", (0, {})), ("Vikram", (1, {})), ("Aisha", None)])
def test_a_name_that_may_be_misheard_is_never_taken_for_a_stranger(router, name, expected):
    choice = router.choose("Is this Asha Rao?", f"This is {name}.", IDENTITY)
    assert choice == expected or (expected is None and choice == (0, {}))


@pytest.mark.parametrize(
    "asked", ["Your bill is due on Monday. When will you pay?", "[prompt] Ask when they will pay.", ""]
)
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("next friday", (0, {"promised_date": "next friday"})),
        ("I can pay on the 15th of November.", (0, {"promised_date": "15th of November"})),
        ("I'll do it tomorrow", (0, {"promised_date": "tomorrow"})),
        ("Monday, no wait, Thursday.", (0, {"promised_date": "Thursday"})),
        ("I have already paid.", (1, {})),
        ("i paid it on monday", (1, {})),
        ("I have not paid.", None),
        ("Thursday won't work.", None),
        ("Is it due on Thursday?", None),
        ("No.", None),
        ("Je ne comprends pas.", None),
        ("flurb gax nooble", None),
    ],
)
def test_a_promise_to_pay(router, asked, reply, expected):
    assert router.choose(asked, reply, PAYMENT) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("I'd like to renew the novel I borrowed.", (0, {})),
        ("My library card has gone missing.", (1, {})),
        ("What time do you open on Sunday?", (2, {})),
        ("I don't want to renew anything.", None),
        ("My card isn't lost.", None),
        ("It's snowing outside.", None),
        ("Yes.", None),
    ],
)
def test_an_open_question(router, reply, expected):
    assert router.choose("How can I help?", reply, LIBRARY) == expected


@pytest.mark.parametrize(
    ("asked", "intent", "reply", "expected"),
    [
        (
            "What is the order number?",
            edge("The caller gives an order number", order_id=TEXT),
            "dtmf_number: 00123",
            "00123",
        ),
        ("Which size?", edge("The caller picks a size", size=SIZE), "Large, please.", "large"),
        ("Who is calling?", edge("The caller gives their name", name=TEXT), "My name is Ben Ito.", "Ben Ito"),
        ("How much?", edge("The caller offers an amount", amount=NUMBER), "I can pay $40.50", 40.5),
        (
            "What is your address?",
            edge("The caller gives their address", address=TEXT),
            "It's 4 Mill Lane.",
            "4 Mill Lane",
        ),
        (
            "What is wrong?",
            edge("The caller describes a problem", problem=TEXT),
            "My oven is broken.",
            "My oven is broken",
        ),
        ("Any comments?", edge("The caller has replied", comment=TEXT), "More parking.", "More parking"),
    ],
)
def test_a_lone_edge_captures_its_value(router, asked, intent, reply, expected):
    assert router.choose(asked, reply, [intent]) == (0, dict.fromkeys(intent.parameters, expected))


def test_fine_answers_how_it_was(router):
    intents = [edge("The guest was satisfied"), edge("The guest was unhappy")]
    assert router.choose("How was your stay?", "Great, thanks.", intents) == (0, {})


@pytest.mark.parametrize(
    ("condition", "claim", "topic"),
    [
        ("User wants to renew a book.", "The caller wants to renew a book.", "renew a book"),
        ("Asks about fines", "The caller asks about fines.", "fines"),
        ("Room booking", "The caller wants room booking.", "Room booking"),
        ("The book is overdue", "The book is overdue.", "book is overdue"),
    ],
)
def test_conditions_are_reworded_for_the_models(condition, claim, topic):
    assert (english.claim(condition), english.topic(condition)) == (claim, topic)


@pytest.mark.parametrize(
    ("asked", "reply", "polarity"),
    [
        ("May we record this?", "No, I don't mind.", 1),
        ("Do you mind if we record this?", "No, I don't mind.", 1),
        ("Shall I renew it?", "No, well, actually yes.", 1),
        ("Shall I renew it?", "Okay, thanks.", 1),
        ("Is there anything else?", "Okay, thanks.", 0),
    ],
)
def test_a_yes_is_not_always_the_first_word(asked, reply, polarity):
    assert english.read(reply, asked).polarity == polarity


def test_having_a_minute_is_not_asking_for_one():
    assert not english.read("Sure, I've got a minute.", "Can you talk?").stalling
    assert english.read("Give me a minute.", "Can you talk?").stalling


def test_stays_when_a_parameter_is_missing(router):
    intents = [edge("The caller wants to renew a book", weeks=INTEGER)]
    assert router.choose("How can I help?", "I want to renew my book.", intents) is None
    assert router.choose("How can I help?", "I want to renew my book for two weeks.", intents) == (
        0,
        {"weeks": 2},
    )


@pytest.mark.parametrize(
    ("name", "parameter", "reply", "expected"),
    [
        ("amount", INTEGER, "two thousand three hundred and five", 2305),
        ("amount", INTEGER, "a hundred and twenty-five dollars", 125),
        ("amount", INTEGER, "$1,250.", 1250),
        ("amount", INTEGER, "Not 200, but 75.", 75),
        ("amount", INTEGER, "Five, no, six.", 6),
        ("amount", INTEGER, "ten or twenty", None),
        ("amount", INTEGER, "2.5", None),
        ("amount", INTEGER, "2-3 people", None),
        ("phone", TEXT, "415.555.0134", "4155550134"),
        ("agreed", Parameter(type="boolean"), "No, sorry, I mean yes.", True),
        ("comment", TEXT, "Great service.", "Great service"),
        ("amount", INTEGER, "zero", 0),
        ("amount", NUMBER, "three point oh five", 3.05),
        ("amount", NUMBER, "1.5 million", 1500000),
        ("amount", NUMBER, "twelve dollars and five cents", 12.05),
        ("amount", NUMBER, "minus four", -4),
        ("amount", NUMBER, "two and a half", 2.5),
        ("amount", NUMBER, "Oh, fifty.", 50),
        ("order_number", TEXT, "oh oh seven double four twenty one", "0074421"),
        ("order_number", TEXT, "It's 0, 4, 1, 9.", "0419"),
        ("order_number", TEXT, "it is a b one two three", "AB123"),
        ("order_number", TEXT, "My order is XK-2041.", "XK-2041"),
        ("phone", TEXT, "(415) 555-0134", "4155550134"),
        ("x", Parameter(description="Date of birth"), "It's March 3rd, 1985.", "March 3rd, 1985"),
        ("day", TEXT, "on friday the twenty first of may", "friday the twenty first of may"),
        ("birthday", TEXT, "It's 7 14 91.", "7 14 91"),
        ("day", TEXT, "Monday or Tuesday", None),
        ("day", TEXT, "I can't pay until Friday", "Friday"),
        ("day", TEXT, "I may pay", None),
        ("time", TEXT, "Make it 3:30 pm.", "3:30 pm"),
        ("time", TEXT, "at four thirty", "four thirty"),
        ("email", TEXT, "it's ben dot ito at example dot org", "ben.ito@example.org"),
        ("first_name", TEXT, "hi this is ben speaking", "ben"),
        ("last_name", TEXT, "Fleming.", "Fleming"),
        ("size", SIZE, "extra large", "extra_large"),
        ("size", SIZE, "not large, small", "small"),
        ("size", SIZE, "medium", None),
        ("floor", Parameter(type="integer", allowed_values=[1, 2]), "two", 2),
        ("agreed", Parameter(type="boolean"), "Nope.", False),
        ("toppings", Parameter(type="array"), "Ham, olives and basil.", ["Ham", "olives", "basil"]),
    ],
)
def test_values(name, parameter, reply, expected):
    assert values.capture(name, parameter, english.read(reply, "")) == expected


def test_finds_one_edge_among_fifty_at_the_end_of_a_long_reply(router):
    intents = [edge(f"The caller wants extension {n}") for n in range(47)] + LIBRARY
    assert router.choose(
        "How can I help?", "It has been quite a week. " * 20_000 + "I lost my library card.", intents
    ) == (48, {})


def test_threads_share_a_router(router):
    with ThreadPoolExecutor(4) as pool:
        choices = pool.map(lambda reply: router.choose("Is this Ben?", reply, IDENTITY), ["Yes.", "No."] * 4)
    assert list(choices) == [(0, {}), (1, {})] * 4


TYPES = {"string": str, "integer": int, "number": int | float, "boolean": bool, "array": list, "object": dict}
WORDS = "yes no not , . ? one twenty hundred point oh double minus 007 1.5 Friday the 3rd at large it's and"
REPLIES = st.text() | st.lists(st.sampled_from(WORDS.split()), max_size=8).map(" ".join)
PARAMETERS = st.dictionaries(
    st.sampled_from(["date", "time", "name", "pin", "email", "amount", "note"]),
    st.sampled_from([SIZE, *(Parameter(type=kind) for kind in TYPES)]),
    max_size=2,
)
CONDITIONS = st.text() | st.sampled_from(
    ["The caller has replied", "The caller gives a number", "Caller agrees"]
)


@settings(max_examples=150)
@given(st.text(), REPLIES, st.lists(st.builds(Intent, st.just("edge"), CONDITIONS, PARAMETERS), max_size=2))
def test_only_declared_parameters_of_the_declared_type_come_back(router, asked, reply, intents):
    if choice := router.choose(asked, reply, intents):
        declared = intents[choice[0]].parameters
        assert choice[1].keys() == declared.keys()
        assert all(isinstance(value, TYPES[declared[name].type]) for name, value in choice[1].items())


@settings(max_examples=500)
@given(REPLIES, PARAMETERS)
def test_any_reply_gives_a_value_of_the_declared_type_or_none(reply, parameters):
    for name, parameter in parameters.items():
        assert isinstance(
            values.capture(name, parameter, english.read(reply, "")), TYPES[parameter.type] | None
        )
