# The call that `dialgraph demo` makes. `dialgraph call URL --script FILE` takes the same format.
- listen
- wait: 4.5   # Stay silent until the menu is part-way through its repeat.
- press: 1
- listen
- press: 0042#
- listen
- press: 9
