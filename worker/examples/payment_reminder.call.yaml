# The call that `dialgraph demo payment_reminder` makes.
- listen
- say: Yes, that's me.
- listen
- say: I will pay it next Friday.
