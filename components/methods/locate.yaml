# The untrained default: `retrieve`, except that a question that names a time is shown that moment.
dialect: plain
tools: []
phases: []
rewards: {}
preview: located

prompts:
  brief:
    question: "$frames\n$question\nAnswer briefly."
    choices: "\n$options"
    subtitles: "Subtitles:\n$subtitles\n"

  # Small models do no better when told more.
  full:
    question: "$frames\n$question"
    choices: "\n$options\nAnswer with the letter."
    open: "\nAnswer in as few words as you can."
    subtitles: "The video's subtitles, each after its time:\n$subtitles\n\n"
