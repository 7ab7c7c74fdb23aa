# No rules, with names and labels in lower case.
lowercaseOutputName: true
lowercaseOutputLabelNames: true
