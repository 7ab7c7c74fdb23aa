# No rules at all, as on MSK.
lowercaseOutputName: false
