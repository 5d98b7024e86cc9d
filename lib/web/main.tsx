// The web page, a Preact application: `fleet` shows status, `bundle` one bundle, `timeline` charts changes, and `change`
// shows one of them. Only `actions` writes. It runs in a browser, so it may import only common, kube, manifests, health
// and contract.
import { options, render, type ComponentChildren } from 'preact';
import { printable } from '../common/text.ts';
import { App } from './app.tsx';

function shown(children: ComponentChildren): ComponentChildren {
  return typeof children === 'string' ? printable(children) : Array.isArray(children) ? children.map(shown) : children;
}

// Preact never treats text as markup, but a control character could still hide or reorder what a reader sees.
options.vnode = ({ props }) => {
  if (props.children !== undefined) props.children = shown(props.children);
};

render(<App />, document.body.appendChild(document.createElement('div')));
