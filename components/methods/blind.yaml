# A control: no frames at all. Its score is what guessing from the question's words earns.
dialect: plain
tools: []
phases: []
rewards: {}
preview: false

prompts:
  brief:
    question: "$question\nAnswer briefly."
    choices: "\n$options"
    subtitles: "Subtitles:\n$subtitles\n"

  full:
    question: |-
      This question is about a video that you cannot see. Give your best guess.
      $question
      Answer in as few words as you can.
    choices: "\n$options\nGive the letter of one option."
    subtitles: "The video's subtitles, each after its time:\n$subtitles\n\n"
