name: mistypes the PIN once, and then pays
graph: payment_link.json
tools:
  verify_pin: [{verified: false}, {verified: true, amount_due: 42.5}]
  send_link: {link_id: link-1}
steps:
  - press: 1 1111
  - expect: {node: pin, heard: not right}
  - press: 4821
  - expect: {node: waiting, heard: $42.50, collected: {link_id: link-1}}
  - event: payment_received
    with: {reference: A73}
  - expect: {ended: completed, heard: A 7 3}
---
name: three wrong PINs lead to a person
graph: payment_link.json
tools: {verify_pin: {verified: false}}
steps:
  - press: 1 1111
  - listen
  - press: 2222
  - listen
  - press: 3333
  - expect: {ended: transferred, transferred_to: "+15555550100"}
---
name: so does an API that is down
graph: payment_link.json
tools: {verify_pin: fails}
steps:
  - press: 1 4821
  - expect: {ended: transferred, path: [menu, pin, verify, operator]}
---
name: and so does 0
graph: payment_link.json
steps:
  - press: 0
  - expect: {ended: transferred}
