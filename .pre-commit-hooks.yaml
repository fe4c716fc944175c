- id: ruledsl-lint
  name: ruledsl lint
  description: Find slips and silently wrong answers in rule files.
  entry: ruledsl lint
  language: python
  files: \.rules$
  require_serial: true

- id: ruledsl-fmt
  name: ruledsl fmt
  description: Format rule files.
  entry: ruledsl fmt
  language: python
  files: \.rules$
