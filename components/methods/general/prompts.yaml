# Prompts that suit any tools in the `tagged` dialect. A preset replaces those that it names.

# For small models, which learn the protocol from traces and pay for every token.
brief:
  question: "$frames\nThe video lasts $duration s. Search it: $question"
  choices: "\n$options"
  subtitles: "Subtitles:\n$subtitles\n"
  observation: "$frames\n"
  error: "$error\n"
  go_on: Answer, or search again.
  last_turn: Answer now.
  reanswer: "$frames\n$question\nAnswer briefly, or say \"I don't know\"."

full:
  system: |-
    You answer questions about a long video, of which you are shown only a sparse preview.
    You can look closer with these tools, up to $max_searches times in all:
    <tools>
    $tools
    </tools>
    Begin every turn with short reasoning inside <think></think>. Follow it with exactly one
    action, either a call:
    <tool_call>{"name": "...", "arguments": {...}}</tool_call>
    or your final answer:
    <answer>...</answer>
  question: |-
    $frames
    These frames preview a video that lasts $duration seconds.$timing
    $question
    Search until you have seen the evidence, then answer in as few words as you can.
  choices: "\n$options\nGive the letter of one option."
  subtitles: "The video's subtitles, each after its time:\n$subtitles\n\n"
  observation: "$frames\nThese frames are from $times. "
  error: "$error Write the call as JSON inside <tool_call></tool_call>. "
  go_on: Answer if they settle the question. If not, try another query or another window.
  last_turn: You have no searches left, so give your best answer now.
  reanswer: |-
    $frames
    $question
    Answer in as few words as you can, from these frames alone. If they do not show the answer,
    say "I don't know".
