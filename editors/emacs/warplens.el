;;; warplens.el --- Find GPU bugs, read PTX and run CUDA kernels  -*- lexical-binding: t; -*-

;; Copyright (c) 2026 The Warplens contributors

;; Version: 0.1.0
;; Package-Requires: ((emacs "30.1"))
;; Keywords: c, languages, tools
;; SPDX-License-Identifier: MIT

;;; Commentary:

;; Connects CUDA buffers to the Warplens language server through Eglot.
;;
;;   (add-hook 'warplens-cuda-mode-hook #'warplens-mode)
;;   (add-hook 'cuda-mode-hook #'warplens-mode)  ; if you use `cuda-mode'
;;
;; Flymake shows the findings, `eglot-code-actions' fixes them, and ElDoc
;; shows the PTX of the line at point.  Eglot has no code lenses, so each one
;; is a command here, such as `warplens-show-ptx' and `warplens-run'.

;;; Code:

(require 'eglot)
(require 'warplens-mirror)
(require 'warplens-modes)

(defgroup warplens nil
  "Find GPU bugs, read PTX and run CUDA kernels."
  :group 'tools
  :prefix "warplens-")

(defcustom warplens-program "warplens"
  "The name or path of the warplens program."
  :type 'string
  :risky t)

(defcustom warplens-companion nil
  "The command of a second language server for the same buffers, or nil.
Eglot allows one server per buffer, so both then run behind the
multiplexer rass, which must be installed."
  :type '(choice (const :tag "None" nil) (const :tag "clangd" ("clangd")) (repeat string))
  :risky t)

(defcustom warplens-settings nil
  "Your settings for the server, as a plist such as (:arch \"sm_90\").
Write true as t, false as :json-false, and a list as a vector.  They win
over a project's warplens.toml.  Change them with `setopt' or Customize
to have running servers follow."
  :type '(plist :key-type symbol :value-type sexp)
  :risky t
  :initialize #'custom-initialize-default
  :set (lambda (symbol value)
         (set-default-toplevel-value symbol value)
         (mapc #'eglot-reconnect (warplens--servers))))

(defcustom warplens-follow-point t
  "Whether PTX and SASS views highlight the code of the source line at point."
  :type 'boolean)

(defface warplens-follow '((t :inherit highlight :extend t))
  "Face for the lines of a view that come from the source line at point.")

;;;; The connection

(defclass warplens-server (eglot-lsp-server)
  ((root :initform (identity default-directory) :reader warplens--server-root))
  :documentation "A connection to Warplens.")

(defvar-local warplens--root nil
  "The root of the project whose server this buffer uses.")

(defvar-local warplens--status nil
  "The target that the server last reported for this buffer, as text.")

(defun warplens--server ()
  "Return this buffer's connection to Warplens, or nil."
  (let ((server (and (eglot-managed-p) (eglot-current-server))))
    (and (cl-typep server 'warplens-server) server)))

(defun warplens--servers ()
  "Return the connections that any buffer has to Warplens."
  (delete-dups (seq-keep (lambda (buffer) (with-current-buffer buffer (warplens--server)))
                         (buffer-list))))

;; CUDA modes derive from `c++-mode', so Eglot would hand their buffers to a clangd
;; that already serves the project.  A project type of our own keeps the two apart.
(defun warplens--project (_directory)
  "Return the project that Eglot is to file this buffer's server under."
  (and eglot-lsp-context warplens--root (cons 'warplens warplens--root)))

(cl-defmethod project-root ((project (head warplens)))
  "Return the root of PROJECT."
  (cdr project))

(defun warplens--contact (_interactive _project)
  "Return the class and the command of the server, for `eglot-server-programs'."
  (let ((own (list (warplens--executable) "serve")))
    (cons 'warplens-server
          (if warplens-companion `("rass" "--" ,@own "--" ,@warplens-companion) own))))

(defun warplens--executable ()
  "Return the path of `warplens-program', or say how to install it."
  (or (executable-find warplens-program t)
      (user-error "Can't find `%s': run `pipx install .' in a clone of Warplens, or set `warplens-program'"
                  warplens-program)))

(cl-defmethod eglot-initialization-options ((_server warplens-server))
  "Return the user's settings.
The server trusts these, but not `eglot-workspace-configuration', which
a repository's directory-local variables can set."
  ;; Not :beside-clangd, since rass asks only the first server for an outline.
  (or (append warplens-settings
              (and warplens-companion (not (plist-member warplens-settings :compiler-diagnostics))
                   '(:compiler-diagnostics :json-false)))
      (make-hash-table)))

(cl-defmethod eglot-client-capabilities ((_server warplens-server))
  "Return Eglot's capabilities, plus debugging and the refreshing of inlay hints."
  (let ((all (cl-call-next-method)))
    (setq all (plist-put all :experimental '(:warplensDebug t)))
    (plist-put all :workspace (append (plist-get all :workspace) '(:inlayHint (:refreshSupport t))))))

(cl-defmethod eglot-handle-request
  ((server warplens-server) (_method (eql workspace/inlayHint/refresh)) &rest _)
  "Fetch the inlay hints of SERVER's buffers again, as after a compile."
  (dolist (buffer (buffer-list))
    (with-current-buffer buffer
      (when (and eglot-inlay-hints-mode (eq (warplens--server) server))
        (eglot--update-hints-1 (point-min) (point-max))))))

(cl-defmethod eglot-handle-notification
  ((_server warplens-server) (_method (eql window/showMessage)) &key type message)
  "Show MESSAGE in the echo area, as a warning if its TYPE is one."
  (message "%s" (if (<= type 2) (propertize message 'face 'warning) message)))

(cl-defmethod eglot-handle-notification
  ((_server warplens-server) (_method (eql warplens/status)) &key uri arch gpu &allow-other-keys)
  "Put ARCH and GPU in the mode line of the buffer that visits URI."
  (when-let* ((buffer (find-buffer-visiting (eglot-uri-to-path uri))))
    (with-current-buffer buffer
      (setq warplens--status (string-join (seq-filter #'stringp (list arch gpu)) " "))
      (force-mode-line-update))))

;;;; C and C++ buffers

(defvar warplens--sync-timer nil
  "The timer that runs `warplens--sync'.")

(defvar-local warplens--searched nil
  "The tick at which this buffer was last searched for kernels.")

(defun warplens--gained-kernel-p ()
  "Return whether this buffer has a kernel or a launch, unless asked before."
  (unless (eql warplens--searched (buffer-chars-modified-tick))
    (setq warplens--searched (buffer-chars-modified-tick))
    (save-excursion
      (without-restriction
        (goto-char (point-min))
        (let ((case-fold-search nil))
          (re-search-forward "__global__\\|__device__\\|<<<.*>>>" nil t))))))

(defun warplens--sync ()
  "Give each server the C and C++ buffers under its root.
Those with device code turn on `warplens-mode'.  Of the others, it
learns the unsaved text."
  (dolist (server (warplens--servers))
    (let ((root (warplens--server-root server))
          others)
      (dolist (buffer (buffer-list))
        (with-current-buffer buffer
          (when (and buffer-file-name
                     (derived-mode-p '(c-mode c++-mode c-ts-base-mode))
                     (string-prefix-p (expand-file-name root) buffer-file-name))
            ;; A buffer with a root had the mode on, and so the user has turned it off.
            (when (and (not warplens--root) (warplens--gained-kernel-p))
              (setq warplens--root root)
              (warplens-mode))
            (if (eq (warplens--server) server)
                (warplens-mirror-hand-over server)
              (push buffer others)))))
      (warplens-mirror-sync server others))))

(defun warplens--follow-rename ()
  "Tell the server this buffer's new name, which Eglot does not."
  (when (and buffer-file-name (warplens--server))
    (eglot--signal-textDocument/didClose)
    (eglot--signal-textDocument/didOpen)))

;;;; Views

(defvar-local warplens--writer nil
  "The server that wrote this view.")

(defun warplens--mark-stale-views ()
  "Mark the views whose server has ended."
  (dolist (buffer (buffer-list))
    (with-current-buffer buffer
      (when (and warplens-view-mode warplens--writer (not (jsonrpc-running-p warplens--writer)))
        (setq header-line-format (propertize "Stale: the server that wrote this has ended" 'face 'warning))))))

(cl-defmethod eglot-handle-request
  ((server warplens-server) (_method (eql window/showDocument)) &key uri selection &allow-other-keys)
  "Open URI from SERVER beside the source, at SELECTION."
  ;; Visiting a file talks to the server, which must not happen inside its request.
  (run-with-timer 0 nil #'warplens--show (eglot-uri-to-path uri) server selection)
  '(:success t))

(defun warplens--show (file server selection)
  "Show FILE, a view from SERVER, and scroll to SELECTION."
  (with-current-buffer (let ((revert-without-query '(""))) (find-file-noselect file))
    (warplens-modes-prepare-view)
    (setq warplens--writer server)
    (when (derived-mode-p 'warplens-listing-mode)
      (setq warplens--root (warplens--server-root server))
      (warplens-mode))
    (let ((window (display-buffer (current-buffer)
                                  '((display-buffer-reuse-window display-buffer-in-side-window)
                                    (side . right) (window-width . 0.45)))))
      (when (and window selection)
        (set-window-point window (car (eglot-range-region selection))))))
  (warplens--follow-point))

(defvar warplens--follow-timer nil
  "The timer that moves the views' highlights once point rests.")

(defun warplens--visible-listings ()
  "Return the windows that show PTX or SASS."
  (seq-filter (lambda (window)
                (with-current-buffer (window-buffer window) (derived-mode-p 'warplens-listing-mode)))
              (window-list)))

(defun warplens--follow-soon ()
  "Have the visible views follow point once it rests."
  (when warplens--follow-timer (cancel-timer warplens--follow-timer))
  (setq warplens--follow-timer (run-with-timer 0.1 nil #'warplens--follow-point)))

(defun warplens--follow-point ()
  "Highlight in the visible views what the source line at point compiles to."
  (with-current-buffer (window-buffer)
    (when-let* ((server (and warplens-follow-point
                             (not (derived-mode-p 'warplens-listing-mode))
                             (warplens--visible-listings)
                             (warplens--server))))
      (jsonrpc-async-request server :warplens/viewLines (eglot--TextDocumentPositionParams)
                             :success-fn #'warplens--highlight
                             :error-fn #'ignore :timeout-fn #'ignore))))

(defun warplens--highlight (views)
  "Highlight the lines that VIEWS name, in place of the earlier ones."
  (dolist (window (warplens--visible-listings))
    (with-current-buffer (window-buffer window)
      (unless (or (buffer-modified-p) (verify-visited-file-modtime) (not (file-exists-p buffer-file-name)))
        (revert-buffer t t t))
      (remove-overlays nil nil 'face 'warplens-follow)
      (seq-doseq (view views)
        (when (file-equal-p (eglot-uri-to-path (plist-get view :uri)) buffer-file-name)
          (seq-doseq (line (reverse (plist-get view :lines)))
            (goto-char (point-min))
            (forward-line line)
            (overlay-put (make-overlay (point) (pos-bol 2)) 'face 'warplens-follow)
            (set-window-point window (point))))))))

;;;; Debugging

(defvar dape-configs)
(declare-function dape "ext:dape" (config &optional skip-compile))

(defun warplens--saved-file ()
  "Return the name of this buffer's file, after offering to save it."
  (let ((buffer (current-buffer)))
    (save-some-buffers nil (lambda () (eq (current-buffer) buffer))))
  (file-local-name (or buffer-file-name (user-error "This buffer visits no file"))))

(defun warplens--dape-defaults (config)
  "Return CONFIG for dape, with the kernel at point where it names none."
  (append config
          (unless (plist-member config 'command) (list 'command (warplens--executable)))
          (unless (plist-member config :program)
            (list :program (warplens--saved-file) :line (line-number-at-pos nil t)))
          (unless (or (plist-member config :settings) (not warplens-settings))
            (list :settings warplens-settings))))

(defun warplens--register-with-dape ()
  "Give dape the configuration `warplens', unless the user has made one."
  (unless (assq 'warplens dape-configs)
    (push '(warplens modes (warplens-cuda-mode cuda-mode)
                     fn warplens--dape-defaults
                     command-args ("debug")
                     :type "warplens" :request "launch" :stopOnEntry "auto")
          dape-configs)))

(defun warplens--debug (launch)
  "Start dape with LAUNCH, the arguments that the server has chosen."
  (if (require 'dape nil t)
      (dape (warplens--dape-defaults (append '(command-args ("debug")) launch)))
    (message "Debugging needs the package dape: M-x package-install RET dape")))

(cl-defmethod eglot-handle-notification
  ((server warplens-server) (_method (eql warplens/debug)) &rest launch)
  "Start the debugger with LAUNCH, on the machine of SERVER."
  (run-with-timer 0 nil (lambda ()
                          (let ((default-directory (warplens--server-root server)))
                            (warplens--debug (append (list 'command-cwd default-directory) launch))))))

;;;; Commands

(defun warplens--execute (command)
  "Have the server perform COMMAND on the kernel at point."
  (let ((server (or (warplens--server)
                    (user-error "Warplens is not running in this buffer; turn on `warplens-mode'")))
        (place (eglot--TextDocumentPositionParams)))
    (eglot-execute server (list :command command
                                :arguments (vector (list :uri (map-nested-elt place '(:textDocument :uri))
                                                         :line (map-nested-elt place '(:position :line))))))))

(defmacro warplens--define-command (name command documentation)
  "Define NAME, with DOCUMENTATION, to have the server perform COMMAND."
  (declare (indent 2) (doc-string 3))
  `(defun ,name () ,documentation (interactive) (warplens--execute ,command)))

(warplens--define-command warplens-show-ptx "warplens.showPtx"
  "Show the PTX of the kernel at point beside the source.")
(warplens--define-command warplens-show-sass "warplens.showSass"
  "Show the SASS of the kernel at point beside the source.")
(warplens--define-command warplens-compare-ptx "warplens.comparePtx"
  "Compare the PTX of the kernel at point with that of the saved file.")
(warplens--define-command warplens-pick-instantiation "warplens.pickInstantiation"
  "Choose which instantiation of the template kernel at point is compiled.")
(warplens--define-command warplens-reduce "warplens.reduce"
  "Write the kernel at point as a stand-alone program.")
(warplens--define-command warplens-run "warplens.run"
  "Run the kernel at point, on the GPU if there is one.")
(warplens--define-command warplens-run-on-cpu "warplens.runOnCpu"
  "Simulate the kernel at point on the CPU.")
(warplens--define-command warplens-run-with-sanitizer "warplens.runWithSanitizer"
  "Run the kernel at point under compute-sanitizer.")
(warplens--define-command warplens-compare-gpu-with-cpu "warplens.compareGpuWithCpu"
  "Run the kernel at point on both the GPU and the CPU, and compare the results.")
(warplens--define-command warplens-show-run-report "warplens.showRunReport"
  "Show the full report of the last run of the kernel at point.")
(warplens--define-command warplens-save-buffers "warplens.saveBuffers"
  "Save the output of the kernel at point as .npy files.")
(warplens--define-command warplens-run-program "warplens.runProgram"
  "Build this file and run its main function.")
(warplens--define-command warplens-run-program-with-sanitizer "warplens.runProgramWithSanitizer"
  "Build this file and run its main function under compute-sanitizer.")
(warplens--define-command warplens-cancel-run "warplens.cancelRun"
  "Stop the run in progress.")
(warplens--define-command warplens-debug "warplens.debug"
  "Step through the kernel at point on the CPU, with dape.")
(warplens--define-command warplens-debug-in-program "warplens.debugInProgram"
  "Step through the kernel at point, with the data that the program gives it.")
(warplens--define-command warplens-debug-this "warplens.debugFinding"
  "Open the finding or failed run on this line in dape, just before the fault.")

(defun warplens-fix-all ()
  "Apply every safe fix in this buffer."
  (interactive)
  (eglot-code-actions (point-min) (point-max) "source.fixAll" t))

(defun warplens--show-output (&rest arguments)
  "Show what the warplens program prints when it is given ARGUMENTS."
  (let ((program (warplens--executable)))
    (with-help-window "*warplens*"
      (apply #'process-file program nil standard-output nil arguments))))

(defun warplens-explain (rule)
  "Show the manual of RULE, by default that of the finding at point."
  (interactive
   (let ((here (seq-some (lambda (finding)
                           (plist-get (alist-get 'eglot-lsp-diag (flymake-diagnostic-data finding)) :code))
                         (flymake-diagnostics (pos-bol) (pos-eol)))))
     (list (read-string (format-prompt "Rule" here) nil nil here))))
  (warplens--show-output "explain" rule))

;;;###autoload
(defun warplens-doctor ()
  "Report the compilers and GPUs found, and how to get what is missing."
  (interactive)
  (let ((server (warplens--server)))
    (warplens--show-output
     "doctor"
     "--editor-settings" (jsonrpc--json-encode warplens-settings)
     "--workspace-settings" (jsonrpc--json-encode
                             (and server (plist-get (eglot--workspace-configuration-plist server) :warplens))))))

;;;; The mode

(defvar-keymap warplens-command-map
  :doc "Warplens' commands, for you to bind to a prefix key."
  :prefix 'warplens-command-map
  "p" #'warplens-show-ptx
  "s" #'warplens-show-sass
  "d" #'warplens-compare-ptx
  "i" #'warplens-pick-instantiation
  "r" #'warplens-run
  "c" #'warplens-run-on-cpu
  "z" #'warplens-run-with-sanitizer
  "o" #'warplens-show-run-report
  "k" #'warplens-cancel-run
  "g" #'warplens-debug
  "t" #'warplens-debug-this
  "f" #'warplens-fix-all
  "e" #'warplens-explain)

(defvar-keymap warplens-mode-map
  :doc "Keymap for `warplens-mode'.")

(easy-menu-define warplens-menu warplens-mode-map
  "Menu for `warplens-mode'."
  '("Warplens"
    ["Show PTX" warplens-show-ptx]
    ["Show SASS" warplens-show-sass]
    ["Compare PTX with Saved File" warplens-compare-ptx]
    ["Pick Instantiation" warplens-pick-instantiation]
    ["Write Stand-alone Reproducer" warplens-reduce]
    "--"
    ["Run Kernel" warplens-run]
    ["Run Kernel on CPU" warplens-run-on-cpu]
    ["Run Kernel with Sanitizer" warplens-run-with-sanitizer]
    ["Compare GPU with CPU" warplens-compare-gpu-with-cpu]
    ["Show Run Report" warplens-show-run-report]
    ["Save Buffers" warplens-save-buffers]
    ["Run Program" warplens-run-program]
    ["Run Program with Sanitizer" warplens-run-program-with-sanitizer]
    ["Cancel Run" warplens-cancel-run]
    "--"
    ["Debug Kernel" warplens-debug]
    ["Debug Kernel with the Program's Data" warplens-debug-in-program]
    ["Debug This Finding" warplens-debug-this]
    "--"
    ["Apply All Safe Fixes" warplens-fix-all]
    ["Explain Rule..." warplens-explain]
    ["Check Set-up" warplens-doctor]))

;;;###autoload
(define-minor-mode warplens-mode
  "Connect this buffer to the Warplens language server.

\\{warplens-command-map}"
  :lighter (" Warplens" (warplens--status ("[" warplens--status "]")))
  (cond
   (warplens-mode
    (unless warplens--root
      (setq warplens--root (expand-file-name (if-let* ((project (project-current)))
                                                 (project-root project)
                                               default-directory))))
    (eval-after-load 'dape #'warplens--register-with-dape)
    (add-hook 'project-find-functions #'warplens--project nil t)
    (add-hook 'post-command-hook #'warplens--follow-soon nil t)
    (add-hook 'after-set-visited-file-name-hook #'warplens--follow-rename nil t)
    (add-hook 'eglot-managed-mode-hook #'warplens--mark-stale-views nil t)
    (unless warplens--sync-timer
      (setq warplens--sync-timer (run-with-idle-timer 0.3 t #'warplens--sync)))
    (setq-local eglot-server-programs '((((warplens-ptx-mode :language-id "ptx")
                                          (warplens-sass-mode :language-id "cuda-sass")
                                          (prog-mode :language-id "cuda-cpp"))
                                         . warplens--contact)))
    (unless (warplens--server)
      (warplens--leave-server)
      (eglot--maybe-activate-editing-mode)
      (eglot-ensure)))
   (t
    (when (warplens--server) (warplens--leave-server))
    (remove-hook 'project-find-functions #'warplens--project t)
    (remove-hook 'post-command-hook #'warplens--follow-soon t)
    (remove-hook 'after-set-visited-file-name-hook #'warplens--follow-rename t)
    (remove-hook 'eglot-managed-mode-hook #'warplens--mark-stale-views t)
    (kill-local-variable 'eglot-server-programs))))

(defun warplens--leave-server ()
  "Take this buffer from the server that has it, if any."
  (when (eglot-managed-p)
    (eglot--signal-textDocument/didClose)
    (eglot--managed-mode-off))
  (setq eglot--cached-server nil))

(provide 'warplens)
;;; warplens.el ends here
