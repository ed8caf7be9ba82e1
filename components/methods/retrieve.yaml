# A baseline: one search with the question, then an answer.
dialect: plain
tools: []
phases: []
rewards: {}
preview: retrieved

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
