name: hears the balance and leaves
graph: bank_menu.json
variables: {balance: 1200}
steps:
  - expect: {node: menu, heard: [Welcome to Example Bank, press 1]}
  - press: 1
  - expect: {node: account}
  - press: 0042
  - expect: {node: balance, heard: "$1,200.00", collected: {card: 0042}}
  - press: 9
  - expect: {ended: completed, path: [menu, account, balance, goodbye]}
---
name: types ahead of the prompts, then goes back with the star key
graph: bank_menu.json
steps:
  - press: 1 0042
  - expect: {node: balance, not_heard: Enter the last four digits}
  - press: "*"
  - expect: {node: menu}
---
name: asks for the hours by day
graph: bank_menu.json
time: 2027-01-04T10:00-05:00
steps:
  - listen
  - press: 2
  - expect: {node: menu, heard: open today}
---
name: asks for the hours at night
graph: bank_menu.json
time: 2027-01-04T22:00-05:00
steps:
  - listen
  - press: 2
  - expect: {node: menu, heard: closed now}
---
name: presses a wrong key and then says nothing
graph: bank_menu.json
steps:
  - listen
  - press: 7
  - expect: {node: menu, heard: not an option}
  - silence: 3
  - expect: {ended: silence, heard: Please call again}
