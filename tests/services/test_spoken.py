import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.services.voices.spoken import spoken_english


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("$1,250.5", "1,250 dollars and 50 cents"),
        ("It is $1.", "It is 1 dollar."),
        ("$0.01", "1 cent"),
        ("$0", "0 dollars"),
        ("-$20.00", "minus 20 dollars"),
        ("$19.990000000000002", "19 dollars and 99 cents"),
        ("$0.005", "0.005 dollars"),
        ("$2.5 million", "2.5 million dollars"),
        ("Rs. 1,25,000", "125,000 rupees"),
        ("₹99.50", "99 rupees and 50 paise"),
        ("12,50 €", "12 euros and 50 cents"),
        ("45.10 GBP", "45 pounds and 10 pence"),
        ("2027-03-15", "March 15th, 20 27"),
        ("2005-03-01", "March 1st, 2005"),
        ("2027-03-15T14:30:00Z", "March 15th, 20 27 at 2 30 PM"),
        ("on 5 November", "on November 5th"),
        ("Nov 22, 2026", "November 22nd, 20 26"),
        ("15-Mar-2027", "March 15th, 20 27"),
        ("25/12/2027", "December 25th, 20 27"),
        ("12/25/2027", "December 25th, 20 27"),
        ("01/02/2027", "1, 2, 2027"),
        ("February 30", "February 30"),
        ("09:05 AM", "9 oh 5 AM"),
        ("17:00", "5 PM"),
        ("0042", "0 0 4 2"),
        ("+15550100", "1 5 5 5 0 1 0 0"),
        ("card ending in 4821", "card ending in 4 8 2 1"),
        ("You may press 1 or press *", "You may press 1 or press star"),
    ],
)
def test_is_read_as_people_say_it(written, spoken):
    assert spoken_english(written) == spoken


@given(st.integers(2, 10**8), st.integers(2, 99))
def test_no_amount_changes(dollars, cents):
    assert spoken_english(f"${dollars}.{cents:02}") == f"{dollars:,} dollars and {cents} cents"


@given(st.lists(st.sampled_from([*"$€-/.,: T", "0", "12", "31", "2027", "May", "Rs"]), max_size=12))
def test_no_jumble_loses_its_neighbours(parts):
    spoken = spoken_english(f"Before {''.join(parts)} after")
    assert spoken.startswith("Before ") and spoken.endswith(" after")
