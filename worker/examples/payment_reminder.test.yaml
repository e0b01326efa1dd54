# `means` stands in for the router. Without it, the embedded one decides.
name: promises a date
graph: payment_reminder.json
variables: {customer_name: the account owner, amount: $75}
steps:
  - expect: {heard: the account owner, not_heard: $75}
  - say: yes
    means: remind
  - expect: {node: remind, heard: $75}
  - say: next Friday
    means: promise
    with: {promised_date: next Friday}
  - expect: {ended: completed, collected: {promised_date: next Friday}}
---
name: confirms by key, asks a question, and has already paid
graph: payment_reminder.json
steps:
  - listen
  - press: 1
  - listen
  - say: which card is this about
    means: nothing
  - expect: {node: remind}
  - say: I paid it on Monday
    means: paid
  - expect: {ended: completed, path: [confirm, remind, paid]}
---
name: a stranger hears nothing of the bill
graph: payment_reminder.json
steps:
  - listen
  - say: wrong number
  - expect: {ended: completed, path: [confirm, wrong_person], not_heard: bill}
---
name: a failed router moves nobody on, and the keypad still works
graph: payment_reminder.json
steps:
  - listen
  - say: no
    fails: routing
  - expect: {node: confirm}
  - press: 2
  - expect: {ended: completed, node: wrong_person}
