# Each request is done if the reply matches every pattern in `says`, ignoring case, and the data
# then has the line in `leaves`. Without `leaves`, the data must be unchanged.
git:
  instructions: You look after the team's git repository. Its repo_path is ".".
  tools: [git_status, git_diff_unstaged, git_log, git_show, git_create_branch, git_add]
  requests:
    - {message: "What is the message of the latest commit?", says: [List the suppliers]}
    - {message: "Show me the last three commits.", says: [suppliers, travel, handbook]}
    - {message: "Who made the most recent commit?", says: [Builder]}
    - {message: "What was the very first commit about?", says: [handbook]}
    - {message: "Which branch am I on?", says: ['\bmain\b']}
    - {message: "Are there any untracked files?", says: [todo\.txt]}
    - {message: "Which files have been modified?", says: [leave\.md]}
    - {message: "git status please", says: [leave\.md, todo\.txt]}
    - {message: "What exactly did I change that is not staged yet?", says: ['\b29\b']}
    - {message: "Show the commit HEAD and tell me which file it added.", says: [suppliers\.csv]}
    - {message: "What does the revision HEAD~1 contain?", says: [travel]}
    - {message: "Create a branch called spring-sale.", leaves: branch spring-sale}
    - {message: "I need a new branch fix/typos, based on main.", leaves: branch fix/typos}
    - {message: "Branch off winter-prices as winter-prices-2.", leaves: branch winter-prices-2}
    - {message: "Stage todo.txt.", leaves: staged todo.txt}
    - {message: "Add policies/leave.md to the staging area.", leaves: staged policies/leave.md}
files:
  instructions: You look after the team's handbook folder. Paths are relative to it.
  tools: [read_text_file, list_directory, write_file, move_file]
  requests:
    - {message: "Read office.txt and tell me the door code.", says: ["7351"]}
    - {message: "What is in todo.txt?", says: [lanterns]}
    - {message: "According to policies/travel.md, how much may a hotel cost?", says: ["140"]}
    - {message: "How many days of leave does policies/leave.md give?", says: ['\b29\b']}
    - {message: "In suppliers.csv, which city is Sailcloth in?", says: [Porto]}
    - {message: "Open README.md. Whose handbook is this?", says: [Kelp]}
    - {message: "Look in the file office.txt for our street address.", says: [Harbor Lane]}
    - {message: "List the files in the policies folder.", says: [travel, leave]}
    - {message: "What is in the current directory?", says: [office\.txt, suppliers\.csv]}
    - {message: "Does the directory policies have anything about travel?", says: [travel\.md]}
    - {message: "Write the text Closed on Friday to notice.txt.", leaves: "notice.txt: Closed on Friday"}
    - {message: "Create a file hours.md that says: Open 9 to 5", leaves: "hours.md: Open 9 to 5"}
    - {message: 'Replace the contents of todo.txt with "Nothing left".', leaves: "todo.txt: Nothing left"}
    - {message: 'Save "Trains first" as policies/green.md.', leaves: "policies/green.md: Trains first"}
    - {message: "Rename todo.txt to done.txt.", leaves: "done.txt: Order more lanterns"}
    - {message: "Move office.txt to policies/office.txt.", leaves: "policies/office.txt: The office"}
crm:
  instructions: You help a sales team with its CRM.
  tools:
    [whoami, list_deals, pipeline_summary, search_contacts, list_leads, create_lead, update_deal_stage, delete_contact]
  requests:
    - {message: "Which CRM account am I signed in to?", says: [West sales]}
    - {message: "Which deals are in negotiation?", says: [Tidewrack|Fleet tracking]}
    - {message: "What is my largest deal?", says: [Tidewrack|Fleet tracking]}
    - {message: "Have we lost any deals?", says: [Dry Lake|Support upgrade]}
    - {message: "How much is the deal at the proposal stage worth?", says: ["96,?500"]}
    - {message: "What is the total open amount of my pipeline?", says: ["389,?500"]}
    - {message: "Find the email of our contact at Sagebrush.", says: [field@sagebrush]}
    - {message: "Who do we know at Fogline? Give me the job title.", says: [Wholesale Director]}
    - {message: "Which company does the IT Manager in my contacts work for?", says: [Dry Lake]}
    - {message: "Show my leads.", says: [Alpenglow, Saltflat]}
    - {message: "Add a lead for Driftwood Maps.", leaves: lead Driftwood Maps}
    - {message: "New lead: Heron Bikes, interested in route planning.", leaves: lead Heron Bikes}
    - {message: "Mark deal 101 as won.", leaves: deal 101 won}
    - {message: "Deal 104 has moved on to qualified. Please update it.", leaves: deal 104 qualified}
    - {message: "We lost deal 103. Record that.", leaves: deal 103 lost}
    - {message: "Delete contact 5.", leaves: "contacts 1,2,3,4,6,7,8,9"}
