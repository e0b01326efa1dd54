# With `dialgraph stand-ins` and `dialgraph serve` running:
#   dialgraph call ws://127.0.0.1:8765/stream/twilio/payment_link --script payment_link.call.yaml
- wait: 1
- press: 1
- listen
- press: 4821
- listen
- event: payment_received
  with: {reference: A73}
